# The public names. Type checkers read this file, and `__init__.py` imports each name on first use.

from .lassy.extraction import Extracted as Extracted
from .lassy.extraction import Tally as Tally
from .lassy.extraction import extract as extract
from .nets import InvalidNet as InvalidNet
from .nets import ProofNet as ProofNet
from .neural.config import load_config as load_config
from .neural.evaluation import evaluate as evaluate
from .neural.parser import ProofNetParser as ProofNetParser
from .neural.training import train as train
from .samples import Sample as Sample
from .samples import read_samples as read_samples
from .types import Atom as Atom
from .types import Function as Function
from .types import Type as Type
from .types import parse_infix as parse_infix
from .types import parse_prefix as parse_prefix
from .types import passes_count_check as passes_count_check
from .types import polarized_atoms as polarized_atoms
