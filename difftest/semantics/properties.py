"""What can be known about an operator beyond its schema. `declarations` holds one record for each operator."""

import enum
from dataclasses import dataclass


class Family(enum.Enum):
    """How an operator rounds. The family decides how replays perturb it; it holds no tolerance."""

    EXACT = "moves, selects or compares values, and never rounds them"
    BITS = "is defined by the bits of its dtype, so it is never widened"
    POINTWISE = "rounds each element a few times"
    SUMMING = "combines many elements, in an order of the backend's choosing"
    UNINITIALISED = "returns memory that nothing has written"


class Reach(enum.Enum):
    """Which results one element of an operand can affect, in any honest implementation."""

    TRACED = "the results that change when the operator itself is run with that element changed"
    ELEMENT = "the results at its own place, after broadcasting"
    LINE = "all results along the dimensions in the argument `dim`"
    NEIGHBOURS = "the results that its neighbours in the plane affect"
    PLANE = "the planes that its own plane affects"
    SAMPLE = "the results with the same index in the first dimension"
    GRID = "its plane, or for a coordinate every channel at that point"
    ATTENTION = "a query's row, a key's head, a value's column"
    HEAD = "the attention heads that share its keys"
    CLASSES = "every class of its sample, or for a class weight that class of every sample"
    SEQUENCE = "the results of its sequence in the batch"
    ROWS = "the distances from its row, or their gradients"
    MATRIX = "all results for its own matrix of the batch"


class Structure(enum.Enum):
    """What an operator on whole matrices asks of its matrix. Values are drawn and repaired to fit."""

    ANY = "finite, of any rank"
    FULL_RANK = "invertible, if it is square"
    HERMITIAN = "Hermitian, of any rank"
    INDEFINITE = "symmetric or Hermitian, and invertible"
    DEFINITE = "Hermitian and positive definite"
    TRIANGULAR = "invertible, and read in one triangle only"
    EXPONENT = "small enough for its exponential to stay in range"
    CHOLESKY = "the Cholesky factor of a matrix"
    LU = "the packed LU factors of an invertible matrix, beside their pivots"
    LDL = "the packed LDL factors of an invertible matrix, beside their pivots"
    REFLECTORS = "Householder reflectors, beside their factors"


class Factors(enum.Enum):
    """The factorisations that have more than one right answer, each with what is free in it."""

    SVD = "the sign of each pair of vectors, and the basis for a repeated value or of the space left over"
    EIGH = "the sign of each vector, and the basis for a repeated value"
    EIG = "the order of the eigenvalues, and the phase of each vector"
    QR = "the sign of each row of R, and the basis of the space left over"
    REFLECTORS = "the side to which a reflector sends a column whose first element is zero"
    LU = "the permutation"
    PACKED_LU = "the pivots"
    LDL = "the pivots, and the sizes of the blocks"


@dataclass(frozen=True, slots=True)
class Properties:
    """The facts about one operator. Other modules ask these, never its name. The defaults suit an unknown operator."""

    # What the operator computes.
    backward: bool = False  # the gradient of another operator
    casts: bool = False  # its source in another dtype
    compares: bool = False  # a comparison, for which eager first rounds both sides to one dtype
    when_equal: bool | None = None  # for a test of equality, this result where the two sides are equal
    logical: bool = False  # a function of its operands' truth values
    shifts: bool = False  # a shift of bits, by a count that nothing checks
    negates: bool = False  # a change of sign, which overflows for the least integer
    divides: bool = False  # a quotient or a remainder, which traps for some integers
    scales_other: bool = False  # a sum, one of whose terms is multiplied by `alpha`
    last_factor_power: int = 0  # `self + value * tensor1 * tensor2 ** n`, with this n
    power: bool = False  # its first argument to the power of its second
    blends: bool = False  # a point between two operands, by a weight
    learned_slope: bool = False  # a leaky ReLU whose slope is its second operand
    gated: bool = False  # a product of the two halves of its operand
    counts_steps: bool = False  # a range, whose length is a rounded quotient
    gathers: bool = False  # elements of its first argument, chosen by the other arguments
    drops: bool = False  # its operand, with each element zeroed with the probability `p`
    plain_sum: bool = False  # sums of the elements themselves, not of their products or squares
    averages: bool = False  # means over windows, or their backward
    product: bool = False  # products of many elements
    contracted: str = ""  # a matrix product, which sums over the last dimension of this argument
    convolves: bool = False  # the general convolution, or its backward
    moments: bool = False  # deviations from a mean, after which an infinity is NaN or stays, by the formula
    variance: bool = False  # a variance, for which a kernel may keep a running mean
    root: bool = False  # a root of a sum of powers, which may underflow where the result does not
    euclidean: bool = False  # distances that may be computed with a matrix product
    log_softmax: bool = False  # the logarithm of a softmax
    log_scan: bool = False  # a running logsumexp, which may subtract the maximum of the whole row
    series: bool = False  # a special function, which even for an integer rounds terms that are larger than its result
    polynomial: bool = False  # an orthogonal polynomial of the degree `n`, by its recurrence
    transform: bool = False  # a Fourier transform
    nearest: bool = False  # the element nearest to a computed coordinate, or the backward of that
    attends: bool = False  # attention, which torch tags as random although it draws only for dropout
    recurrent: bool = False  # a whole recurrent layer

    # For an operator on whole matrices.
    structure: Structure | None = None
    matrix_argument: int = 0  # the position of the argument that holds the matrix
    factors: Factors | None = None
    truncates: bool = False  # singular values below a tolerance count as zero
    determinant: bool = False  # it multiplies the pivots of an LU factorisation

    # How the operator rounds.
    family: Family | None = None  # if None: pointwise where torch tags it so, and otherwise summing
    exact_on_reals: bool = False  # it rounds only complex numbers
    exact_without: tuple[str, ...] = ()  # it rounds only when one of these arguments is set
    only_moves: bool = False  # it only views or copies elements, whatever they hold
    keeps_whole: bool = False  # on small whole numbers, every implementation gives the same whole numbers
    correctly_rounded: bool = False  # each result is one IEEE 754 operation
    rounds_in_formula: bool | None = None  # whether it rounds as a step of a decomposition; if None, by its family
    promotes: bool = False  # it is exact, but first casts its operands to one dtype
    multilinear: bool = False  # it is linear in each operand, so no tiny element is lost by being squared
    degree: int = 2  # the most elements that one term multiplies together, which says when a term can overflow
    subtracts_maximum: bool = False  # no finite input is too large for it
    narrow_partials: bool = False  # eager keeps its partial results in the tested dtype, even in 16 bits
    atomic: bool = False  # an accelerator adds each term to the result atomically, and so in the result's dtype
    fills_with_limits: bool = False  # by default it replaces infinities with the extremes of its dtype
    returns_statistics: bool = False  # its smallest result has one element for each of its sums

    # Which of its results are unspecified, and how far an unspecified operand reaches.
    reach: Reach = Reach.TRACED
    spatial: int | None = None  # how many trailing dimensions make a plane; if None, all but batch and channels
    margin: int = 0  # for an interpolation, how many elements past those of nonzero weight a kernel may read
    # Some elements get a weight of zero. A kernel may skip those or multiply them, and the two differ when an
    # element is infinite or NaN, so the results that such an element reaches are unspecified.
    zero_weights: bool = False
    zero_weighted: tuple[str, ...] = ()  # the only arguments that meet such weights, if not all do
    logarithms: tuple[str, ...] = ()  # arguments in which -inf and huge negative numbers are ordinary values
    skips_nan: bool = False  # it leaves NaNs out
    sign_argument: int | None = None  # the position of the argument whose sign bit it reads
    per_sample: bool = False  # it returns statistics for each sample, even for a sample of no elements
    index_result: int | None = None  # which result is an index, where any among equal values is right
    orders: bool = False  # it returns several indices along a dimension, no two the same
    scans: bool = False  # an index that it returns points at or before its own place
    private_outputs: tuple[int, ...] = ()  # outputs that only the same implementation's backward reads
    total_weight: bool = False  # its second output is a total weight, which only a mean uses

    # How the operator treats memory.
    # For a write through indices: its in-place form, and the operator that reads the same places.
    read_back_by: tuple[str, ...] = ()
    overwrites: bool = False  # in place, it replaces its first argument whatever that held
    running_statistics: bool = False  # in training it updates `running_mean` and `running_var`, unmarked in its schema
    shares_memory: bool = False  # it computes nothing and keeps its operand's storage, so the tape leaves it out
    taped_in_parts: bool = False  # the tape holds the operators that its kernel calls, such as views of a storage
    view_or_copy: bool = False  # it is documented to return either
    carries: bool = False  # like a view, it only carries values from one computing call to the next
    broadcasts: bool = False  # its result is a view that must not be written to
    reads_layout: bool = False  # on a dense copy of its operand it may give another result
    needs_layout: bool = False  # it cannot take an intermediate, whose strides a compiler may choose
    sized_by_data: bool = False  # the shape of its result depends on values
    extracts: bool = False  # it reads a Python number out of a tensor

    # Where its derivative is not simply that of its forward.
    hermitian: bool = False  # it reads one triangle, and its formulas take the other to move with it
    own_derivative: bool = False  # it is an `autograd.Function`, and is there to see that its derivatives are kept
    alters_derivative: tuple[str, ...] = ()  # arguments that, off their defaults, change the derivative on purpose
    # Why differences of the forward say nothing of its derivative, as for a straight-through estimator.
    no_differences: str = ""

    # How the operator can be tested.
    in_numpy: bool = False  # NumPy has the same function
    batched_from: int | None = None  # from this rank, its first argument is a batch that shares the other arguments
    unsupported: str = ""  # why no drawn call of it can run

    @property
    def interpolates(self) -> bool:
        return self.margin > 0

    @property
    def keeps_subnormals(self) -> bool:
        """A fast `exp` or the like may flush a subnormal result to zero. Plain arithmetic may not."""
        return self.correctly_rounded or self.plain_sum
