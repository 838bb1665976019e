"""A job's `update.*` and penalty keys decide its optimizer. Keys that clash are refused here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.errors import ConfigError, JobError
from guagua_py.learn.optimizers import chain
from guagua_py.learn.optimizers.chain import Penalty, Rule, RuleContext, State
from guagua_py.learn.optimizers.lbfgs import Lbfgs
from guagua_py.learn.optimizers.rules import RULES

_USERS_RULE_RATE = 0.1
_LBFGS_COPIES = 30
_NOT_THE_TRUE_GRADIENT = (
    "update.strategy",
    "update.batch_fraction",
    "update.clip_value",
    "update.clip_norm",
    "update.processors",
    "model.dropout",
    "model.flat_spot",
    "cluster.min_ratio",
)
SGD_FAMILY = ("sgd", "momentum", "nesterov")


def _refuse(job: Job, why: str, *keys: str) -> None:
    """Refuse the keys if any is set, since a setting without an effect is a mistake."""
    changed = job.changed(*keys)
    if changed:
        raise ConfigError(f"{changed[0]} is set, but {why}; leave it out")


def choose(job: Job, default: str) -> str:
    """Return the optimizer's name. The program's `default` needs the full gradient and a steady rate."""
    if job.update.rule != "auto":
        return job.update.rule
    if job.update.strategy != "gradient" or job.model.dropout:
        return "adam"
    if job.changed("update.batch_fraction", "update.decay", "update.momentum"):
        return "sgd"
    if default == "lbfgs" and job.changed(*_NOT_THE_TRUE_GRADIENT):
        return "sgd"
    return default


def check(job: Job, name: str) -> None:
    if job.update.strategy == "gradient":
        _refuse(job, "update.strategy is gradient, which takes no local steps", "local")
    else:
        _refuse(job, "local steps take local.batch_size rows each", "update.batch_fraction")
    if job.update.strategy == "average":
        _refuse(
            job, "only update.strategy=diloco takes an outer step", "local.outer_rate", "local.outer_momentum"
        )
    if name not in SGD_FAMILY:
        _refuse(job, f"the steps of update.rule={name} do not grow with the gradient", "update.summed")
    if job.local.steps:
        _refuse(job, "so is local.steps", "local.epochs")
    if not job.model.hidden:
        _refuse(job, "there is no hidden unit to drop", "model.dropout")
    if name == "lbfgs":
        _refuse(job, "the line search of update.rule=lbfgs needs the true gradient", *_NOT_THE_TRUE_GRADIENT)
    if name in RULES and RULES[name].sizes_its_steps:
        _refuse(job, f"update.rule={name} sizes its own steps", "update.decay")
    if name in RULES and not RULES[name].takes_momentum:
        _refuse(job, f"update.rule={name} has no momentum", "update.momentum")


def first_rate(job: Job, name: str) -> float:
    if job.update.rate:
        return job.update.rate
    return RULES[name].default_rate if name in RULES else _USERS_RULE_RATE


def copies_of_the_weights(name: str) -> int:
    """Return about how many arrays as large as the model an optimizer holds during a step."""
    if name == "lbfgs":
        return _LBFGS_COPIES
    rule = RULES.get(name, RULES["adam"]).build()  # a user's rule is taken to be like Adam
    arrays = [value for value in rule.init(np.zeros(1)).values() if isinstance(value, np.ndarray)]
    return 2 * len(arrays)  # the old state and the new


def build(
    job: Job,
    name: str,
    code: Mapping[str, Any],
    l1: Penalty,
    l2: Penalty,
    preconditioner: Array | None = None,
) -> Rule:
    """Chain clipping by value, clipping by norm, the user's processors, the penalties and the rule."""
    settings = job.update
    if name == "lbfgs":
        rule: Rule = Lbfgs(l1 if l1.strength else None, preconditioner)
    else:
        momentum = {} if settings.momentum is None else {"momentum": settings.momentum}
        if name in RULES:
            rule = chain.InSlices(RULES[name].build(**momentum))
        else:
            rule = _users_rule(name, code, "update.rule")
        if l1.strength:
            rule = chain.WithL1(rule, l1)
    if l2.strength:
        rule = chain.WithL2(rule, l2)
    links = []
    if len(settings.clip_value) == 1:
        links.append(chain.clip_value(-settings.clip_value[0], settings.clip_value[0]))
    elif settings.clip_value:
        links.append(chain.clip_value(*settings.clip_value))
    if settings.clip_norm:
        links.append(chain.clip_norm(settings.clip_norm))
    links += [_users_rule(each, code, "update.processors") for each in settings.processors]
    return chain.Chain(*links, rule)


def _users_rule(name: str, code: Mapping[str, Any], key: str) -> Rule:
    found = code[name]
    if isinstance(found, type) and issubclass(found, Rule):
        found = found()
    if isinstance(found, Rule):
        return _Checked(name, found)
    if isinstance(found, type) or not callable(found):
        raise ConfigError(f"{key}: {name} is neither a guagua_py.Rule nor a function of (gradient, weights)")
    return _Checked(name, chain.Processor(found))


@dataclass(frozen=True)
class _Checked(Rule):
    """NumPy would broadcast a user's wrong shape without a word."""

    name: str
    rule: Rule

    def init(self, weights: Array) -> State:
        return self.rule.init(weights)

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        weights = weights.view()
        weights.flags.writeable = False
        returned = self.rule.update(gradient, state, weights, context)
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise JobError(f"{self.name} must return a pair: the array and its state")
        if returned[0] is None:
            raise JobError(f"{self.name} returned None in place of an array")
        if np.shape(returned[0]) != weights.shape:
            raise JobError(
                f"{self.name} gave shape {np.shape(returned[0])}, and the weights have {weights.shape}"
            )
        return np.asarray(returned[0], weights.dtype), returned[1]
