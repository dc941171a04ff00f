# The public names. Type checkers read this file, and `__init__.py` imports each name on first use.

from .errors import InputError as InputError
from .errors import ZspError as ZspError
from .errors import ZspWarning as ZspWarning
from .evaluation.heads import HeadReport as HeadReport
from .evaluation.heads import score_heads as score_heads
from .evaluation.results import Evaluation as Evaluation
from .evaluation.results import evaluate as evaluate
from .models.encoder import Encoder as Encoder
from .models.huggingface.loading import load_model as load_model
from .pairs.reading import Pair as Pair
from .pairs.reading import read_pairs as read_pairs
from .pairs.report import PairReport as PairReport
from .pairs.scoring import score_pairs as score_pairs
from .parsing.device_scorer import DeviceScorer as DeviceScorer
from .parsing.output import write_parses as write_parses
from .parsing.output import write_report as write_report
from .parsing.parser import Parser as Parser
from .parsing.pipeline.sources import AttentionSource as AttentionSource
from .parsing.pipeline.sources import PrecomputedAttention as PrecomputedAttention
from .parsing.preset import Options as Options
from .parsing.preset import Preset as Preset
from .parsing.preset import shipped_presets as shipped_presets
from .parsing.selection import select as select
from .pretraining.config import PretrainConfig as PretrainConfig
from .pretraining.corpus.options import PrepareOptions as PrepareOptions
from .pretraining.corpus.preparation import prepare as prepare
from .pretraining.export import export_run as export_run
from .pretraining.run import Pretraining as Pretraining
from .pretraining.run import pretrain as pretrain
from .tagging.finetuning import FinetuneConfig as FinetuneConfig
from .tagging.finetuning import finetune as finetune
from .tagging.splits import load_splits as load_splits
from .tagging.splits import read_splits as read_splits
from .tagging.tagger import Tagger as Tagger
from .text.segmentation import split_words as split_words
from .text.sentences import read_sentences as read_sentences
from .text.sentences import split_sentences as split_sentences
from .treebanks.gold import read_gold as read_gold
from .treebanks.reading import read_trees as read_trees
from .treebanks.supertags.reading import read_supertags as read_supertags
from .treebanks.tagged import Layout as Layout
from .trees.tree import Tree as Tree

__version__: str
