"""Every number that tunes blend.

Kernels compile these in with their types, so 2 and 2.0 may predict differently. One marked "saved" shapes or
gives meaning to saved arrays: to change it takes a new version of their section.

Memories are in rows, for classes that are even. Distances between numbers are in spreads of their column.
"""

# The window and its bins.

WINDOW_LENGTH = 32_768
MOST_WINDOW_SCORES = 1 << 22  # the trees keep one per class for each row
BINS = 60
FINE_TAILS = 0.5
# A full window takes so many rows of a dominant class for each other row, but at least one in `THINNEST`.
DOMINANCE, THINNEST = 16, 32
DOMINANT_SHARE = 0.5

# The schedule, in rows that enter the window.

PLAN_PERIOD = 64  # in learned rows
LONGEST_GAP = 4096  # between two selections of columns, or two generations
# A selection waits for as many rows as are fresh, or for one in so many of all rows, within these bounds.
SELECTION_BACKOFF, SHORTEST_SELECTION_GAP, LONGEST_SELECTION_BACKOFF = 16, 16, 1024
# A generation waits for the shortest gap plus one in so many of all rows.
GENERATION_BACKOFF, SHORTEST_GENERATION_GAP = 10, 256
PAIRING_ROWS = 256  # so long the pairs follow the ranking of the columns; then the genetic search takes over
# A tree waits for the shortest gap plus one in so many of the fresh rows.
TREE_BACKOFF, SHORTEST_TREE_GAP = 100, 16
# Rare classes get trees more often: by this power of the pace, up to so many times.
TREE_EFFORT_POWER, MOST_TREE_EFFORT = -0.35, 3
LEAST_PACE = 0.01

# After a drift.

SHORTEST_CONCEPT = 32  # rows
DRIFT_TREES, RESTING_DRIFT_TREES = 4, 1  # grown at once
DRIFT_SELECTION_GAP, DRIFT_GENERATION_GAP, DRIFT_REVIEW_GAP = 128, 512, 64

# After a correction.

RELEARNED_ROWS, RELEARNING_LUMP = 8, 32  # so many of the window for each, once so many are due
# Trees to grow if every fresh row were corrected. A young window counts as so many rows.
RELEARNED_TREES, LEAST_RELEARNED = 1000, 1000
MOST_RELEARNING_EFFORT = 8  # for a rare class
# The mixers wait for labels to stand while corrections are more than a few, and more than this share of the
# rows times the classes' impurity.
FEW_CORRECTIONS, DOUBTFUL_SHARE = 2, 0.03
DOUBT_MEMORY, AGE_MEMORY = 4096, 256  # in rows, and in corrections
PATIENCE_PER_MEAN_AGE = 3
PROBATION_NUMBERS = 1 << 18  # per mixer

# The budget. A part rests while its fading count of mistakes exceeds ratio * the prediction's + margin.

REVIEW_GAP = 512  # rows
TREES_REST_FADING, TREES_REST_RATIO, TREES_REST_MARGIN = 0.9, 1.5, 100
NETWORK_REST_FADING, NETWORK_REST_RATIO, NETWORK_REST_MARGIN = 0.9, 1.3, 100
NEIGHBOURS_REST_FADING, NEIGHBOURS_REST_RATIO, NEIGHBOURS_REST_MARGIN = 0.75, 1.3, 60
NEIGHBOURS_LONGEST_REST = 32  # reviews
NEIGHBOURS_WAKE_MARGIN = 2  # mistakes in one review
RESTING_TREE_COUNT = 16
RESTING_TREE_SLOWDOWN = 8
RESTING_SAMPLE_DIVISOR = 2

# Scales.

RANK_WEIGHT, DEVIATION_WEIGHT = 0.5, 0.5  # in a quantity's position
LARGEST_DEVIATION = 3.0
HIGHEST_RANK = 0.999  # below 1, so that the top bin falls in the last range

# Priors.

PRIOR_MEMORIES = (2000.0, 60.0, 6.0)
PRIOR_PSEUDO_ROWS = 2  # shared among the classes
RECENT_PRIOR_SMOOTHING = 0.75
UNOPENED_CLASS_VOTE = -100.0
LEAST_IMPURITY = 1e-5

# Neighbours.

NEAR_BLOCKS = 8  # of 32 rows: the latest ones, which vote apart
NEIGHBOUR_CELLS = 1 << 18  # rows times columns
COSTLY_SEARCH_COLUMNS = 4  # with so many, a late label reuses its row's far search
STANDING_POWER = 0.5  # turns a column's standing into its weight in a distance
# Units of distance per spread: of all columns together, and the most of one. Distances must fit in 16 bits.
TOTAL_DISTANCE_SCALE, LARGEST_DISTANCE_SCALE = 4500, 1500
QUANTITY_REACH = 5  # the most spreads that one column adds to a distance
CATEGORY_MISMATCH = 1.5  # how far apart two categories are
HASHED_CATEGORIES = 251  # saved
MISSING_POSITION = -3.0
CLOSENESS_SOFTENING = 0.01  # added to each distance, as a share of the total scale
NEIGHBOUR_SMOOTHING = 0.5
SHARP_POWER, SHARP_WEIGHT = 6, 10  # the sharp vote, from the soft one
ENCLOSING_COLUMNS = 8
# A class that encloses the row gets the full vote. That falls with its gap over the nearest row's distance.
ENCLOSED_VOTE, ENCLOSED_STEEPNESS, ENCLOSED_SOFTENING = 4, 20, 2

# Network.

HIDDEN_UNITS = 64  # saved; a multiple of 16
EMBEDDINGS = 2048  # saved; a power of two
SATURATION = 6
FULL_SIZE_INPUTS = 8  # more are scaled down
INCOMING_RATE, OUTGOING_RATE = 0.02, 0.01
NETWORK_REHEARSALS = 2  # per new row
NETWORK_REHEARSAL_PACE = 0.5
LEAST_NETWORK_SURPRISE = 1e-3  # a step's pace is at most one over its surprise

# Trend.

TREND_ROWS_PER_COLUMN = 8  # saved; of weights: one for its quantities, the others for its first categories
TREND_RATE, TREND_FADING = 0.3, 0.001

# Trees.

TREE_COUNT = 96  # saved
TREE_DEPTH = 6  # saved; a leaf's number must fit in a byte
TREE_RATE, LARGEST_NEWTON_STEP = 0.2, 3.0
LATELY_RATE = 0.004
TREE_PENALTY = 20.0
# Few rows, or a rare class, have little curvature, which the full penalty would swamp.
PENALTY_PACE_POWER, PENALTY_ROWS_POWER = 0.75, 0.5
FULL_PENALTY_ROWS, LEAST_PENALTY_ROWS_SHARE = 8192, 0.04
TREE_COLUMN_SHARE, LEAST_TREE_COLUMNS, MOST_TREE_COLUMNS = 0.9, 3, 40
LEAST_SPLIT_ROWS, LEAST_SPLIT_GAIN = 4, 1e-4
# A tree reads one in so many of the fresh rows, within these bounds.
SAMPLE_DIVISOR, LEAST_SAMPLE, MOST_SAMPLE = 4, 2048, 8192
SAMPLE_FILL = 0.95  # below 1, since a sample that overflows loses its oldest rows
SURPRISE_SURVEY_STEP = 8  # one row in so many estimates the total surprise
SURPRISE_FLOOR_SHARE, LEAST_SURPRISE_FLOOR = 0.1, 1e-4  # so that any row may be drawn; a share of the mean

# Count terms.

SLOW_MEMORY, FAST_MEMORY = 300, 6  # in rows that have the key
COUNT_SMOOTHING = 0.7
# To start counting a subset. Codes repeat seldom, and take more.
FIRST_COUNT_ROWS, FIRST_COUNT_ROWS_WITH_CODES = 2048, 32_768
ROWS_PER_NEW_KEY = 2  # a guess, to make room for a new subset where there are codes

# The keys' weights.

# AdaGrad's rate, and the squared gradient that a key starts with.
SUBSET_STEP, TOKEN_STEP = (0.06, 0.5), (1.0, 1.0)
TOKEN_LENGTH_DAMPING = 0.35  # a power of the row's count of tokens
TOKENS_KEPT = 1 << 20  # saved; a power of two
TEXT_REHEARSALS, CODE_REHEARSALS = 3, 1  # per new row

# Code records.

RECORD_OCTAVES = 10  # saved; counts are told apart by their octave
OCTAVE_SHIFT = 1.42  # saved; about the root of 2, which rounds to the nearest octave
RECORD_RATE = 0.02

# Both mixers.

MIXER_FADING = 0.001
LONGEST_DRIVE = 6  # rows over which gradients are summed, when labels are late

# The first mixer.

FIRST_MIXER_RATE = 0.015
FIRST_MIXER_TRUST = 0.3  # the starting weight of the keys' weights, the code records and the tokens
YOUNG_ROWS, YOUNG_SUBSET_TRUST = 100, 0.3  # a subset that comes later starts with no weight
CALM_MEMORY = 2500
CALM_RECENCY = 4  # until that memory is full, the average spans one in so many of the rows

# The final mixer.

FINAL_LASTING_RATE, FINAL_EARLY_RATE, FINAL_EARLY_ROWS = 0.009, 0.02, 4000
MIXED_TRUST, MIXED_CALMLY_TRUST, TREES_TRUST, NETWORK_TRUST = 0.3, 0.3, 0.25, 0.15  # starting weights

# The vote cache.

CACHE_SLOTS, CACHE_NUMBERS = 1024, 1 << 21  # at most
CACHE_PATIENCE = 2  # a row loses its slot after so many times the usual wait
WAIT_MEMORY = 256  # labels

# Selecting columns. Scores are z-scores.

LEAST_ACTIVE, MOST_ACTIVE = 4, 48
MOST_SINGLES = 4 * MOST_ACTIVE  # columns of a wide row that are counted alone, besides codes
MEASURED_ROWS, TOO_FEW_TO_MEASURE = 2048, 8
WHOLE_NUMBER_ROWS = 256  # that are searched for fractions
TELLING = 2.5  # noise seldom reaches it
ORDERED_CODE_SCORE = 2 * TELLING  # by range, for trees and neighbours to read a column of codes
FEW_BINS = 8  # a column with no more is read exactly
MANY_BINS, MANY_VALUES = 30, 128  # for numbers, and for categories, to be taken for codes
# Numbers are codes if they score so many times as much exactly as by range, and at least so much.
CODE_RATIO, LEAST_CODE_SCORE = 1.1, 2
# They are quantities if the reverse holds by these. Otherwise they are codes if they are so ragged.
QUANTITY_RATIO, LEAST_QUANTITY_SCORE = 1.2, 3
RAGGED = 1.5

# Subsets of columns.

MOST_MEMBERS = 4
COARSE_RANGES, MEDIUM_RANGES, FINE_RANGES = 3, 6, 16  # saved
FITNESS_SHRINKAGE = 4  # rows added to each cell's count
MEASURED_AT_ONCE = 16  # subsets

# The genetic search.

POPULATION, NEWCOMERS = 20, 14
FITNESS_ROWS, FITNESS_ROWS_WITH_CODES = 2048, 8192
LEAST_FITNESS = 1.5
FIRST_PAIRS, PAIRED_COLUMNS, TRIPLED_COLUMNS = 12, 12, 9
MOST_CHOSEN = 20
SPARED_YOUNGEST = 2  # subsets that have not had time to gain weight
# What each column of codes adds, up to so many columns.
MOST_CODE_COLUMNS, PAIRS_PER_CODE, TRIPLES_PER_CODE, CHOSEN_PER_CODE = 8, 3, 4, 6
CODES_PER_FURTHER_WINNER = 2
# With more columns of codes the search starts with triples too, and asks more of a newcomer.
FEW_CODES, LEAST_FITNESS_WITH_CODES = 2, 3.0
LEAST_PARENT_WEIGHT = 1e-3
# The chances that a newcomer inherits at all, and that it then keeps each of its parents' genes.
INHERIT_CHANCE, KEEP_GENE_CHANCE = 0.7, 0.6
FURTHER_GENE_CHANCE, TWO_FURTHER_GENES_CHANCE = 0.5, 0.1
SCREENED_COLUMNS = 128
SCREEN_MEAN_ROWS = 256  # that give the mean at which a column is cut in two

# What `inspect` lists.

INSPECTED_TREES = 12
LONGEST_PATTERN = 3  # splits
LISTED_CODES = 5
