from . import losses as losses
from . import methods as methods
from .boosting.cross_validation import CrossValidation as CrossValidation
from .boosting.cross_validation import cv as cv
from .boosting.ensemble import Ensemble as Ensemble
from .boosting.fit import Fit as Fit
from .boosting.metrics import Metric as Metric
from .boosting.point import Attempt as Attempt
from .boosting.point import Point as Point
from .boosting.single_tree import fit_tree as fit_tree
from .boosting.train import train as train
from .boosting.trees import Trees as Trees
from .data.dataset import Dataset as Dataset
from .errors import FitError as FitError
from .errors import FitWarning as FitWarning
from .errors import Interrupted as Interrupted
from .estimators.adaboost import AdaBoostClassifier as AdaBoostClassifier
from .estimators.classifier import JaxBoostClassifier as JaxBoostClassifier
from .estimators.regressor import JaxBoostRegressor as JaxBoostRegressor
from .lab import plot as plot
from .lab.bridges import lightgbm_objective as lightgbm_objective
from .lab.bridges import xgboost_objective as xgboost_objective
from .lab.check import check_loss as check_loss
from .lab.comparison import compare as compare
from .lab.derivatives import derivatives as derivatives
from .lab.derivatives import mean_loss as mean_loss
from .lab.derivatives import row_weights as row_weights
from .lab.taylor import taylor_report as taylor_report
from .methods.leaves import Leaves as Leaves
from .methods.method import Method as Method
from .model.model import Model as Model
from .model.model import load as load
from .objective.loss import Loss as Loss
from .objective.row_functions import Row as Row

__version__: str
__all__: list[str]
