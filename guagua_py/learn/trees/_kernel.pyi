# numpy_kernel.py describes these functions.
from guagua_py.learn.trees.numpy_kernel import add_histograms as add_histograms
from guagua_py.learn.trees.numpy_kernel import add_leaf_sums as add_leaf_sums
from guagua_py.learn.trees.numpy_kernel import add_leaf_values as add_leaf_values
from guagua_py.learn.trees.numpy_kernel import add_shap_values as add_shap_values
from guagua_py.learn.trees.numpy_kernel import add_trees as add_trees
from guagua_py.learn.trees.numpy_kernel import best_split as best_split
from guagua_py.learn.trees.numpy_kernel import bin_values as bin_values
from guagua_py.learn.trees.numpy_kernel import exp as exp
from guagua_py.learn.trees.numpy_kernel import expand_log_loss as expand_log_loss
from guagua_py.learn.trees.numpy_kernel import log as log
from guagua_py.learn.trees.numpy_kernel import number_leaves as number_leaves
from guagua_py.learn.trees.numpy_kernel import partition as partition
from guagua_py.learn.trees.numpy_kernel import quantise as quantise
from guagua_py.learn.trees.numpy_kernel import transpose_bins as transpose_bins
