"""These former names serve the modules that do not import `label_counts` and `task` yet."""

from guagua_py.data.table.label_counts import LabelCounts as Census
from guagua_py.data.table.label_counts import ShardLabels
from guagua_py.data.table.label_counts import describe_labels as describe
from guagua_py.data.table.label_counts import empty_label_counts as empty_census
from guagua_py.data.table.label_counts import merge_label_counts as merge_census
from guagua_py.data.table.task import Task, class_named, decide_task, refuse_unseen

__all__ = [
    "Census",
    "ShardLabels",
    "Task",
    "class_named",
    "decide_task",
    "describe",
    "empty_census",
    "merge_census",
    "refuse_unseen",
]
