"""Every constant that was set by simulation, with its reason.

Each heading names the study that measures the constants under it: a check of the proving ground,
run as `python -m benchmarks.proving --checks NAME`.
"""

# Clusters. Study: every check, on clustered and panel rows.

LEAST_DOF = 3.0
"""The fewest degrees of freedom of one thin band, if others have more. Its variance has a floor."""
FEW_ROWS = 30
"""A band or step with fewer rows may lack its share of the large values."""
MOST_LEVERAGE = 0.95
"""Past this, a residual is mostly rounding, and restoring its variance would only add noise."""

# Dependence between folds. Each fold's learner saw the outcomes that the other folds score.

FOLDS_UNDER_NULL = 2.0
"""The factor on the variance of a test along a direction that the learner chose. Two folds that
each steer the other's test count the same product twice, so it is also the bound in theory."""
FOLDS_ELSEWHERE = 1.15
"""The factor on the variance of an estimate, of which the learner's error is only a part."""

# The default learner. Studies: population_importance and causal_effect.

FIRST_PENALTY = 20.0
"""The ridge, in rows, from which each group of smooth columns starts."""
LEAST_PENALTY = 0.005
"""The least ridge on a curve, as a share of all rows. Near copies could otherwise take huge
opposite curves, which fit these rows a little better and make nonsense of SHAP values."""
EXTRA_EVIDENCE = 2.0
"""What a group's chi-square must exceed chance by to be kept. With none, the many groups of a faint
outcome each keep a little noise."""
MOST_PENALTY = 150.0
"""The largest ridge, in rows, on a control's slow curves. A weak term dropped from both of double
machine learning's fits adds bias, while one kept adds only noise."""
WIDEST_PRIOR = 3.0
"""The largest prior standard deviation of a standardised column on a log or logit scale. It keeps
a fit finite where the outcome can be separated."""
JUMP_EVIDENCE = 16.0
"""The chi-square past which a curve gets a jump: about one curve in 200 passes it by chance."""
FALSE_PAIRS = 0.2
"""How many pairs a smooth fit may be expected to take in by chance."""
TREES_LEVEL = 0.3
"""The p-value below which a pattern in the smooth fit's residuals is worth fitting trees to."""
LEAF_PENALTY = 10.0
"""The ridge on a leaf, in units of Fisher information."""
PRECISE = 0.03
"""With less of a Gaussian outcome's variance unexplained, what is left is mostly misfit, which
larger trees follow better."""
FEW_LEVELS = 8
"""The best split of more levels gains much by chance, so its gain is scaled down to this many's."""

# Population importance. Study: population_importance.

UNLEARNT = 0.5
"""For the detail that the learner finds beyond the basis, it misses about half as much again."""
MISFIT_PIECES = 1500
"""Misfit averages out no better than so many independent rows would."""
MISFIT_PIECES_ALONG = 300
"""The same along the learner's own direction, which seeks the misfit out."""
FLATTENING = 0.7
"""Leaving variance v out of a logistic model divides theta by 1 + 0.35 v. A binary outcome shows so
little that v can be twice the detail found."""
PAST_RIVAL = 0.5
"""Two learners are two draws of what the data leave open, and the truth need not lie between them.
An interval reaches this share of their gap beyond each."""
PLAIN_COLUMNS = 8
"""Columns past a plain curve's stand for sharp curves and interactions, which leave more misfit."""
MOST_MISFIT = 30
"""The most columns' worth of noise that is allowed for as misfit."""
CLEAR_PAIR = 30
"""An interaction's variance, in units of noise, past which its ridge fades."""
MOST_PAIR_CORRELATION = 0.85
"""Past this, the product of two features only repeats their curves."""
THIN_LEVELS = 0.05
"""The variance of a typical level's step, past which its square is too noisy to correct by."""

# Regressing a score after other terms. Studies: verdicts and interactions.

LEAST_SHARE_LEFT = 1e-4
"""A direction of which the other terms leave less than this share is only their misfit."""
LEAST_ROWS_LEFT = 0.1
"""A direction with less information than this many rows has no usable variance."""
CURVE_MISFIT = 0.002
"""Curves never fit exactly, and with little noise their misfit would pass for an interaction. This
share of the prediction's spread is added to a pair's standard error."""
RIVAL_MISFIT = 0.01
"""The same for the surfaces of rival pairs, as a share of their size."""

# Blocked shuffles and verdicts. Studies: permutation and verdicts.

BLOCK_ROWS = 24
"""Smaller blocks leave too few donors, and larger ones leak a neighbour's signal."""
BLOCK_WIDTH = 0.5
"""The widest block, in standard deviations of what the other features leave unexplained."""
PATTERN_LEVEL = 0.02
"""The p-value below which a pattern in a conditional's residuals is worth fitting trees to."""
DISTINCT = 0.5
"""With less of its variation its own, a feature may be hard to tell from its relatives."""
NEAR_COPY = 0.1
"""With less, its own part is small whatever its effect, so a small own part clears nothing."""
COPY = 0.01
"""With less, what is left of it may be only the error in predicting it."""
TRACKS = 0.3
"""The least correlation at which one feature counts as tracking another."""
LINKED = 0.4
"""The least at which two features are tested together. Below it, chains join most of a table."""
SERIAL_LEVEL = 0.002
"""How often independent residuals may be taken to depend on each other, along one order."""
SERIAL_INFLATION = 1.2
"""Dependence that raises a variance by less leaves a 95% interval covering about 93%."""
SERIAL_REACH_Z = 2.5
"""Once dependence is found, the evidence at which it counts as reaching a block length."""
BLOCK_SHORTFALL = 0.05
"""The share of a variance that may be lost across the ends of blocks of time."""
FEWEST_BLOCKS = 25
"""Longer blocks would miss less, but leave too few to fit on and to estimate a variance."""

# The GLM on bands. Studies: outcome_curve and relativities.

WEAK_DIRECTION = 0.01
"""With less of the information that its columns would have if they did not overlap, a direction
only moves credit among features that repeat each other."""
WEAK_DIRECTION_Z = 3.0
"""The standard errors that a step along such a direction must pass to be kept."""

# Causal effects. Studies: causal_effect and dose_response.

FITTED_PER_TERM = 2
"""Coefficients fitted for each column of the smooth fit: it allows for the steps and pairs that are
chosen, and for the rows that are held out."""
MOST_REPEATS = 4
"""The most rows of a cluster that count as one in the learner's noise."""
LEVELS_PER_ROOT_ROW = 2.0
"""A control with more levels than this times the root of the rows gets fixed effects. Shrinking L
levels biases a slope by up to L / (4 sqrt(rows)) standard errors."""
WEAK_INSTRUMENT = 20.0
"""The first-stage F below which a normal interval undercovers."""
