"""Bounds on the work that one input can cause. docs/proof.md says what happens past each."""

FILE_BYTES = 32 * 2**20
SETTINGS_BYTES = 2**18  # past this, a file of settings with no kernel and no flag in it is taken for data
DATA_BYTES = 4 * 2**20  # of a log or a database that is searched for kernels
NESTING = 256
MACRO_TOKENS = 500_000
VARIANTS = 64  # the forms that `#if` and macros give one statement
SEARCHED_UNITS = 1_000  # for the callers of one definition
NAMESAKE_FILES = 100  # that are searched for one name that links units
SPARE_FILES = 300  # that are searched where a script may put any header or unit into another
TRACED_EXPRESSIONS = 20_000  # for one copy
TRACED_BYTES = 2**20  # of the code that is parsed for the copies of one file; a syntax tree is a hundred times as large
TRACED_CALLERS = 200  # the definitions that call one name
TRACED_NAMESAKES = 16  # the definitions that give one name a body or a value
HELD_BYTES = 2 * 2**20  # of a large tree that stays cut into definitions between files; it changes no verdict

CONFIGURATIONS = 16  # of one unit, for a proof
FAILED_CONFIGURATIONS = 3  # of one unit, before verification gives it up
COMBINATIONS = 256  # of the statements in build files, from which those configurations are made
STAND_INS = 12  # for the missing headers of one unit
VARIABLE_VALUES = 32  # that one word of a build file may expand to
COMPILERS_AT_ONCE = 8  # unless --jobs says otherwise; a large unit takes gigabytes to compile
CACHE_BYTES = 2**30

PTX_STEPS = 1_000_000  # reads of a term, for one kernel
PTX_CALLS = 2_000  # calls that are followed from one kernel
PROOF_UNITS = 16  # that a proof builds unasked
TRIED_UNITS = 8  # for one edit, before a probe takes over
FRUITLESS_UNITS = 3  # of those, how many may build and not emit the copy; each can take minutes

HOOK_SECONDS = 600  # for the proof of one PTX file under `run`
PROBE_SECONDS = 60  # for a compiler to show that it takes the hook

PYTHON_BYTES = 10**6  # of the other files that are parsed for the copies of one Python file
PYTHON_CALL_DEPTH = 6  # of the calls that a string or an address is followed into
PYTHON_TRACE_STEPS = 100_000
STRING_VARIANTS = 64  # that one Python expression may be
STRING_PIECES = 512  # that one string may be joined from
