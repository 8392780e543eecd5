"""Groups logged statements by fingerprint, into queries."""

import hashlib
import random
from dataclasses import dataclass, field
from functools import cached_property

from mysqllab.inputs.log_roles import NOT_SQL, Purpose, Role, in_schema, purpose_of
from mysqllab.inputs.sql.fingerprint import as_text, fingerprint, shape, without_spacing
from mysqllab.sql.grammar import QUERIES
from mysqllab.sql.tokens import DEFAULT, Mode

MOST_QUERIES = 20_000
MOST_BYTES = 2**27  # of all fingerprints together, and again of all samples
SAMPLE_SIZE = 10
_LONGEST_SAMPLE = 2**14  # a query keeps a longer statement only if it has no other
_MOST_SHAPES = 50_000
_LONGEST_SHAPE = 1024

_OTHER = "(other)"
CUT_OFF = "it is cut off in the log"
TRUNCATED = "the cloud's export cut it short"
NO_VALUES = "it is logged without its values"


@dataclass(eq=False)
class LoggedQuery:
    """Statements that differ only in their values."""

    fingerprint: str
    schema: str  # the default one when they ran; empty if there was none, or the log does not say
    verb: str
    left_out: str = ""  # why it is never replayed, for the roles "administration" and "unreplayable"
    count: int = 0
    seconds: float = 0  # in all; 0 if the log has no times
    statements: list[str] = field(default_factory=list, repr=False)  # a sample, which holds private values
    role: Role = "read"

    @property
    def writes(self) -> bool:
        return self.verb not in QUERIES

    @cached_property
    def id(self) -> str:
        """A short name for the fingerprint, which is the same in every run."""
        return hashlib.sha256(without_spacing(self.fingerprint).encode()).hexdigest()[:8]


@dataclass(frozen=True, slots=True)
class Template:
    """What a statement's text tells, before its session is taken into account."""

    fingerprint: str
    key: str  # the fingerprint without spacing
    purpose: Purpose

    def left_out(self, role: Role, reason: str) -> "Template":
        """The template for those of its statements that are not replayed."""
        return Template(self.fingerprint, self.key, self.purpose._replace(role=role, left_out=reason))


def other(reason: str) -> Template:
    """Stands for all that is left out for this reason. Its text may be anything, so it gets no fingerprint."""
    return Template(_OTHER, _OTHER, Purpose("", "unreplayable", reason))


class QueryIndex:
    """Finds the query of each statement, and adds those that it has not met before."""

    def __init__(self, seed: int) -> None:
        self._queries: dict[tuple[bytes, str, str], LoggedQuery] = {}
        self._by_key: dict[str, Template] = {}
        self._by_shape: dict[bytes | int, Template] = {}
        self._fingerprint_bytes = 0
        self._sample_bytes = 0
        self._random = random.Random(seed)

    @property
    def queries(self) -> list[LoggedQuery]:
        """The queries by time, and then by count."""
        counted = (query for query in self._queries.values() if query.count)
        return sorted(counted, key=lambda query: (-query.seconds, -query.count))

    def template_of(self, sql: bytes, mode: Mode = DEFAULT, is_cut: bool = False) -> Template:
        """The template of a statement that was sent in this sql_mode. `is_cut` says that its end is missing."""
        if is_cut:
            return self._template(fingerprint(sql, mode, is_cut=True))
        # A shape is several times quicker to make than a fingerprint, so it serves as the key of a cache.
        blanked = shape(sql, mode)
        key = blanked if len(blanked) < _LONGEST_SHAPE else hash(blanked)
        template = self._by_shape.get(key)
        if template is None:
            if len(self._by_shape) >= _MOST_SHAPES:
                self._by_shape.clear()
            template = self._by_shape[key] = self._template(fingerprint(sql, mode))
        return template

    def query_of(self, template: Template, schema: bytes) -> LoggedQuery:
        """The query of the statements that have this template and ran in this default schema."""
        purpose = template.purpose
        if not (purpose.needs_schema or purpose.role in ("read", "write")):
            schema = b""  # a COMMIT is the same query in every schema
        key = (schema, template.key, purpose.left_out)
        query = self._queries.get(key)
        if query is None:
            if len(self._queries) >= MOST_QUERIES and template.key != _OTHER:
                return self.query_of(_past_the_limit(), b"")
            name = schema.decode(errors="replace")
            purpose = in_schema(purpose, name)
            query = LoggedQuery(template.fingerprint, name, purpose.verb, purpose.left_out, role=purpose.role)
            self._queries[key] = query
        return query

    def count(self, query: LoggedQuery, sql: bytes, seconds: float, times: int = 1, mode: Mode = DEFAULT) -> None:
        """Adds executions of a statement to its query. Each statement has the same chance to be in the sample."""
        query.count += times
        query.seconds += seconds
        if query.role in ("read", "write") and self._random.random() * query.count < SAMPLE_SIZE * times:
            self._keep(query.statements, sql, mode)

    def _template(self, printed: str) -> Template:
        key = without_spacing(printed)
        if key in self._by_key:
            return self._by_key[key]
        if len(self._by_key) >= MOST_QUERIES or self._fingerprint_bytes > MOST_BYTES:
            return _past_the_limit()
        purpose = purpose_of(printed)
        if purpose.left_out == NOT_SQL:
            return other(NOT_SQL)
        self._fingerprint_bytes += len(printed) + len(key)
        self._by_key[key] = Template(printed, key, purpose)
        return self._by_key[key]

    def _keep(self, sample: list[str], sql: bytes, mode: Mode) -> None:
        """Puts a statement into a query's sample, unless it would take too much memory."""
        is_long = len(sql) > _LONGEST_SAMPLE
        is_memory_full = self._sample_bytes > MOST_BYTES
        if is_long and (sample or is_memory_full):
            return
        if len(sample) == SAMPLE_SIZE or (sample and is_memory_full):
            sample[self._random.randrange(len(sample))] = as_text(sql, mode)
        else:
            sample.append(as_text(sql, mode))
            self._sample_bytes += len(sql)


def _past_the_limit() -> Template:
    return other(f"the log is past the limit of {MOST_QUERIES:,} queries, or {MOST_BYTES >> 20} MB of them")
