# The public API. `__init__.py` reads this file, and imports each name on first use.

from .analysis.choices import choices as choices
from .analysis.contribution import ec as ec
from .analysis.contribution import propagation as propagation
from .analysis.importance import importance as importance
from .analysis.overview import info as info
from .analysis.predictions.compare import compare as compare
from .analysis.predictions.curves import roc_curves as roc_curves
from .analysis.queries import macros as macros
from .analysis.queries import sql as sql
from .errors import PipequantError as PipequantError
from .evaluators.functions.spending import spend as spend
from .importers.importing import import_results as import_results
from .opening import open_table as open_table
from .reporting.demo import demo as demo
from .reporting.report import figures as figures
from .reporting.report import report as report
from .searching.replay import replay as replay
from .searching.searcher import Partial as Partial
from .searching.searcher import Searcher as Searcher
from .studies.benchmarking.benchmark import benchmark as benchmark
from .studies.best import best as best
from .studies.best import predict as predict
from .studies.claims import study as study
from .studies.diagnosing.diagnosis import diagnose as diagnose
from .studies.estimate import estimate as estimate
from .studies.grid import grid as grid
from .studies.grid_search import GridSearchCV as GridSearchCV
from .studies.search import search as search
from .studies.standings import standings as standings
from .table.table import Table as Table

__version__: str
