"""The stated limits. The table in docs/input-output.md lists them for users."""

RECORD_BYTES = 16 << 20
NESTING = 32
COLUMNS = 10_000
CLASSES = 1_024
# Further values of a column teach through hashed keys. One more code stands for a missing cell.
VALUES_PER_COLUMN = 255
KEYS_PER_ROW = 4_096
PENDING_ROWS = 400_000
PENDING_BYTES = 32 << 20
# The default of `--spill-limit`.
SPILL_BYTES = 8 << 30
EARLY_LABELS = 500_000
# A repeated or expired label is recognised as such until so many further rows have stopped waiting.
REMEMBERED_IDS = 500_000
LABEL_CHARACTERS = 1_000
# A state recognises so many earlier input files, and as many output files.
REMEMBERED_FILES = 1_000
# Cells in one record, each array element counting as one. Also the most cells in a batch.
CELLS = 100_000
NAME_BYTES = 1_024
QUOTED_LINES = 1_000
TITLE_LINES = 50
# Cross-validation holds a data set in memory: its rows times its columns, and its text.
CROSS_VALIDATION_CELLS = 30_000_000
CROSS_VALIDATION_BYTES = 1 << 30
