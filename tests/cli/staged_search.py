"""This program writes the files of a search with made-up trials, so that their display can be tested."""

import math
import time
from pathlib import Path

import guagua_py as gg
from guagua_py.models.report.leaderboard import save_leaderboard

MARKUP = "<script>document.title='run'</script>[red]\x1b[2J"


def made_trials(count):
    """The second trial is the best, the third fails, and the fourth diverges."""
    trials = []
    for number in range(1, count + 1):
        floor = 0.3 if number == 2 else 0.301 + 0.04 * (number * 0.618 % 1) ** 2
        iterations = 200 if number % 3 else 50
        curve = [
            [n, floor + (0.69 - floor) * math.exp(-n / (5 + number % 9))] for n in range(1, iterations + 1)
        ]
        trial = {"number": number, "settings": {"model.l2": number / 1000, "model.hidden": [8 * number, 4]}}
        trial |= {"value": curve[-1][1], "iterations": iterations, "best_iteration": iterations}
        trials.append(trial | {"status": "done" if number % 3 else "stopped", "curve": curve})
    trials[1]["settings"]["params.note"] = "a b"
    trials[2] |= {"value": None, "status": "failed", "error": f"no luck {MARKUP}", "curve": []}
    trials[2]["settings"]["params.note"] = MARKUP
    if count > 3:
        trials[3] |= {"value": 1e30, "curve": [[1, 0.7], [2, 1e30], [3, math.inf]]}
    return sorted(trials, key=lambda trial: trial["value"] or math.inf)


class StagedSearch(gg.Program):
    def load(self, shard):
        return None

    def start(self):
        return 0

    def compute(self, data, state, context):
        return 1

    def update(self, state, total, context):
        trials = made_trials(int(self.job.params["trials"]))
        save_leaderboard(trials, "log_loss", context)
        context.report(validation_log_loss=trials[0]["value"], trials_done=1, trials=len(trials))
        while context.iteration == 2 and not Path(self.job.params.get("go", "/")).exists():
            time.sleep(0.02)
        return state

    def finish(self, state, context):
        trials = made_trials(int(self.job.params["trials"]))
        trials[0]["weight"] = 0.75
        trials[-2]["weight"] = 0.25
        save_leaderboard(trials, "log_loss", context)
        for trial in trials:
            del trial["curve"]
        folds = {
            "auc": {"mean": 0.9, "std": 0.01, "folds": [0.89, 0.9, 0.91]},
            "rmse": {"mean": 20000.0, "std": 1000.0, "folds": [19000.0, 20000.0, 21000.0]},
            "ks": {"mean": None, "std": None, "folds": [None, None, None]},
        }
        trials = [trial | {"metric": "log_loss"} for trial in trials]
        return {"trials": trials, "cv": folds, "ensemble": {"models": 6}}
