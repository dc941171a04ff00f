"""The sizes past which input is refused. docs/limits.md explains them."""

MAX_LINE_CHARACTERS = 30_000_000
MAX_DOCUMENT_CHARACTERS = 200_000_000  # of a format that cannot be streamed: a JSON array, a web page
MAX_SENTENCE_CHARACTERS = 20_000_000
MAX_SENTENCE_WORDS = 2_000_000  # between spaces
MAX_SENTENCE_ROWS = 20_000  # in a tagged file or a dependency treebank
MAX_TREE_CHARACTERS = 20_000_000
MAX_GAPPED_WORDS = 2_000_000  # summed over the discontinuous phrases of one tree
MAX_TYPE_DEPTH = 200
MAX_BEAMS = 256
MAX_WORKERS = 1_024
MAX_PATTERN_CHARACTERS = 100_000
MAX_PATTERN_DEPTH = 40
MAX_PARTIAL_MATCHES = 1_000_000  # of one pattern in one tree
MAX_REGEX_SECONDS = 2  # on one word or label
