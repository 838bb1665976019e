"""Write the synthetic rows that the jobs in conf/ train on."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent.parent / "conf" / "data"


def loans(random: np.random.Generator, rows: int = 2000) -> list[str]:
    age = random.integers(19, 76, rows)
    income = np.round(random.lognormal(10.6, 0.45, rows), -2)
    amount = np.round(income * random.uniform(0.05, 0.9, rows), -2)
    used = random.beta(2, 3, rows)
    late = random.poisson(0.3 + used)
    risk = 9 * used * amount / income + 0.9 * late + ((age - 48) / 17) ** 2 - 5.2
    outcome = np.where(risk + random.logistic(0, 0.6, rows) > 0, "default", "repaid")
    lines = [
        f"{10_000 + n},{age[n]},{income[n]:.0f},{amount[n]:.0f},{used[n]:.2f},{late[n]},{outcome[n]}"
        for n in range(rows)
    ]
    return ["loan_id,age,income,amount,credit_used,late_payments,outcome", *lines]


def spirals(random: np.random.Generator, rows: int = 900) -> list[str]:
    arm, radius = random.integers(0, 3, rows), random.uniform(0.1, 1, rows)
    angle = arm * 2 * np.pi / 3 + 5 * radius + random.normal(0, 0.25, rows)
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    return [f"{('red', 'green', 'blue')[arm[n]]}|{x[n]:.3f}|{y[n]:.3f}" for n in range(rows)]


def rents(random: np.random.Generator, rows: int = 1000) -> list[str]:
    area, distance = random.uniform(20, 140, rows), random.exponential(6, rows)
    built = random.integers(1900, 2025, rows)
    rent = area * (9 + 11 * np.exp(-distance / 5)) + 1.5 * abs(built - 1965) + random.normal(0, 50, rows)
    lines = [f"{area[n]:.0f}\t{distance[n]:.1f}\t{built[n]}\t{rent[n]:.0f}" for n in range(rows)]
    return ["area_m2\tdistance_km\tbuilt\trent", *lines]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in {"loans.csv": loans, "spirals.txt": spirals, "rents.tsv": rents}.items():
        (FOLDER / name).write_text("\n".join(make(np.random.default_rng(1))) + "\n")
