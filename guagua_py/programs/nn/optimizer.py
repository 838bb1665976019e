"""From a job's `update.*` and penalty keys to its chain of rules, and the refusal of keys that clash."""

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

_OWN_RULES_RATE = 0.1
_NOT_THE_TRUE_GRADIENT = (
    *(
        "update.strategy",
        "update.batch_fraction",
        "update.clip_value",
        "update.clip_norm",
        "update.processors",
    ),
    *("model.dropout", "model.flat_spot", "cluster.min_ratio"),
)


def refuse(job: Job, why: str, *keys: str) -> None:
    """A setting that would have no effect is a mistake to point out."""
    if changed := job.changed(*keys):
        raise ConfigError(f"{changed[0]} is set, but {why}; leave it out")


def rule_name(job: Job, usual: str) -> str:
    """`usual` needs the gradient over all rows, and takes no schedule."""
    if job.update.rule != "auto":
        return job.update.rule
    if job.update.strategy != "gradient" or job.model.dropout:
        return "adam"
    unfit = job.changed("update.batch_fraction", "update.decay", "update.momentum")
    return "sgd" if unfit or (usual == "lbfgs" and job.changed(*_NOT_THE_TRUE_GRADIENT)) else usual


def check(job: Job, name: str) -> None:
    if job.update.strategy == "gradient":
        refuse(job, "update.strategy is gradient, which takes no local steps", "local")
    else:
        refuse(job, "local steps take local.batch_size rows each", "update.batch_fraction")
    if job.update.strategy == "average":
        refuse(
            job, "only update.strategy=diloco takes an outer step", "local.outer_rate", "local.outer_momentum"
        )
    if name not in ("sgd", "momentum", "nesterov"):
        refuse(job, f"the steps of update.rule={name} do not grow with the gradient", "update.summed")
    if job.local.steps:
        refuse(job, "so is local.steps", "local.epochs")
    if not job.model.hidden:
        refuse(job, "there is no hidden unit to drop", "model.dropout")
    if name == "lbfgs":
        refuse(job, "the line search of update.rule=lbfgs needs the true gradient", *_NOT_THE_TRUE_GRADIENT)
    if name in RULES and RULES[name].sizes_its_steps:
        refuse(job, f"update.rule={name} sizes its own steps", "update.decay")
    if name in RULES and not RULES[name].takes_momentum:
        refuse(job, f"update.rule={name} has no momentum", "update.momentum")


def first_rate(job: Job, name: str) -> float:
    return job.update.rate or (RULES[name].default_rate if name in RULES else _OWN_RULES_RATE)


def build(job: Job, name: str, code: Mapping[str, Any], l1: Penalty, l2: Penalty) -> Rule:
    """Clipping by value, then by norm, the user's processors, the penalties, and the rule."""
    settings = job.update
    if name == "lbfgs":
        rule: Rule = Lbfgs(l1 if l1.strength else None)
    else:
        momentum = {} if settings.momentum is None else {"momentum": settings.momentum}
        rule = RULES[name].build(**momentum) if name in RULES else _own(name, code, "update.rule")
        rule = chain.WithL1(rule, l1) if l1.strength else rule
    links = []
    if bounds := settings.clip_value:
        links.append(chain.clip_value(bounds[0] if bounds[1:] else -bounds[0], bounds[-1]))
    if settings.clip_norm:
        links.append(chain.clip_norm(settings.clip_norm))
    links += [_own(each, code, "update.processors") for each in settings.processors]
    return chain.Chain(*links, chain.WithL2(rule, l2) if l2.strength else rule)


def _own(name: str, code: Mapping[str, Any], key: str) -> Rule:
    found = code[name]
    if isinstance(found, type) and issubclass(found, Rule):
        found = found()
    if not isinstance(found, Rule) and (isinstance(found, type) or not callable(found)):
        raise ConfigError(f"{key}: {name} is neither a guagua_py.Rule nor a function of (gradient, weights)")
    return _Checked(name, found if isinstance(found, Rule) else chain.Processor(found))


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
