"""The columns by which a statement finds, joins and sorts the rows of each table."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from mysqllab.connection.catalog import IndexPart
from mysqllab.inputs.sql.fingerprint import fingerprint

type Name = tuple[str, str]  # a schema and a table, in lower case as all names here are
type Key = str | IndexPart  # a column's name, or else a descending column or an expression

IN_EXPRESSION = "is inside a function or an expression"
IN_EXPRESSION_WITH_LITERAL = f"{IN_EXPRESSION} with a literal, and no logged literal is copied into an index"
_CAST = "is text and is compared with a number, so each row's value is cast"
_LEADING_WILDCARD = "is matched by a LIKE that starts with a wildcard"
_RANGES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_FUNCTIONAL_CONDITIONS = (exp.EQ, exp.In, *_RANGES)  # those for which MySQL considers a functional index
_DEEPEST_VIEW = 10


class Unreadable(Exception):
    """Its text finishes the sentence "It was passed over, since"."""


@dataclass(eq=False)
class Use:
    """One mention of a table in a statement."""

    table: Name
    equal: list[Key] = field(default_factory=list)  # compared with a value, or a list of them
    joined: list[Key] = field(default_factory=list)  # compared with a column of another table
    ranges: list[Key] = field(default_factory=list)
    order: list[Key] = field(default_factory=list)  # grouped or sorted by, as far as this table alone can serve that
    read: list[str] = field(default_factory=list)  # all the columns that the statement mentions
    defeated: dict[str, str] = field(default_factory=dict)  # by column, why no plain index can serve its condition

    @property
    def keys(self) -> list[Key]:
        """All that an index could find or sort the rows by."""
        return self.equal + self.joined + self.ranges + self.order


class _Origin(NamedTuple):
    """The column of a real table that a name in the statement stands for."""

    use: Use
    column: str


def uses_in(sql: str, schema: str, tables: Mapping[Name, Mapping[str, bool]], views: Mapping[Name, str]) -> list[Use]:
    """`tables` says of each column whether it is text. Aliases, subqueries, CTEs and views are seen through."""
    try:
        select = _as_select(_parsed(sql))
        if select is None:
            return []
        _expand_views(select, schema, views)
        resolver = _Resolver(traverse_scope(select), schema, tables)
        for scope in resolver.scopes:
            if isinstance(scope.expression, exp.Select):
                _SelectReader(scope, resolver).read()
    except (SqlglotError, RecursionError):
        raise Unreadable("it could not be parsed") from None
    return list(resolver.uses.values())


def _add[T](items: list[T], item: T) -> None:
    if item not in items:
        items.append(item)


def _parsed(sql: str) -> Any:
    logging.getLogger("sqlglot").setLevel(logging.CRITICAL)  # Its warnings quote the statement.
    return sqlglot.parse_one(sql, dialect="mysql")


def _as_select(tree: Any) -> Any:
    """The SELECT by which a statement finds its rows. An INSERT of values has none."""
    if isinstance(tree, exp.Insert):
        return tree.expression if isinstance(tree.expression, exp.Query) else None
    if isinstance(tree, exp.Update | exp.Delete):
        source = (tree.args.get("using") or [tree.this])[0]
        joins = source.args.pop("joins", None)
        clauses = {clause: tree.args.get(clause) for clause in ("with_", "where", "order", "limit")}
        return exp.Select(expressions=[exp.Star()], from_=exp.From(this=source), joins=joins, **clauses)
    if not isinstance(tree, exp.Query):
        raise Unreadable("it calls a procedure, or is not a query")
    return tree


def _name_of(table: exp.Table, schema: str) -> Name:
    return (table.db or schema).lower(), table.name.lower()


def _expand_views(tree: Any, schema: str, views: Mapping[Name, str]) -> None:
    """Put each view's definition in its place, as a subquery."""
    for _ in range(_DEEPEST_VIEW):
        cte_names = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
        for table in list(tree.find_all(exp.Table)):
            name = _name_of(table, schema)
            if name in views and table.name.lower() not in cte_names:
                subquery = _parsed(views[name]).subquery(table.alias_or_name)
                subquery.set("joins", table.args.get("joins"))
                table.replace(subquery)


class _Resolver:
    """Traces the names in a statement to the columns of real tables. After a UNION, a name has several origins."""

    def __init__(self, scopes: list[Scope], schema: str, tables: Mapping[Name, Mapping[str, bool]]) -> None:
        self.scopes = scopes
        self.uses: dict[int, Use] = {}  # by the identity of the table's node
        self._schema = schema
        self._tables = tables

    def is_text(self, origin: _Origin) -> bool:
        return self._tables[origin.use.table][origin.column]

    def of_column(self, node: Any, scope: Scope) -> list[_Origin]:
        """The origins of a bare column. Any other expression has none."""
        node = node.unnest()
        if not isinstance(node, exp.Column):
            return []
        return self.of_name(node.name.lower(), node.table, scope)

    def within(self, node: Any, scope: Scope) -> list[_Origin]:
        """The origins of all the columns in an expression, apart from those in its subqueries."""
        nodes = node.walk(prune=lambda inner: isinstance(inner, exp.Query))
        return [origin for inner in nodes if isinstance(inner, exp.Column) for origin in self.of_column(inner, scope)]

    def of_name(self, name: str, qualifier: str, scope: Scope | None) -> list[_Origin]:
        """Look in the scope itself, and then in those around a subquery. The name "*" means every column."""
        while scope:
            found: list[_Origin] = []
            for alias, (_, source) in scope.selected_sources.items():
                if qualifier.lower() not in ("", alias.lower()):
                    continue
                if isinstance(source, Scope):
                    found += self._in_subquery(name, source)
                elif isinstance(source, exp.Table):
                    found += self._in_table(name, source)
            if found or scope.is_derived_table or scope.is_cte:
                return found
            scope = scope.parent
        return []

    def _in_table(self, name: str, node: exp.Table) -> list[_Origin]:
        table = _name_of(node, self._schema)
        if table not in self._tables:
            return []
        use = self.uses.setdefault(id(node), Use(table))
        return [_Origin(use, column) for column in self._tables[table] if name in (column, "*")]

    def _in_subquery(self, name: str, source: Scope) -> Iterator[_Origin]:
        branches = self._branches(source.expression)
        for branch in branches:
            outputs = getattr(branch.expression, "selects", [])
            # The first branch of a UNION names the columns, unless a star hides how they line up.
            naming_outputs = getattr(branches[0].expression, "selects", [])
            if len(naming_outputs) != len(outputs):
                naming_outputs = outputs
            aliases = source.outer_columns or [output.alias_or_name for output in naming_outputs]
            for output, alias in zip(outputs, aliases, strict=False):
                if output.is_star:
                    yield from self.of_name(name, getattr(output, "table", ""), branch)
                elif alias.lower() == name:
                    yield from self.of_column(output.unalias(), branch)

    def _branches(self, query: Any) -> list[Scope]:
        """The scope of each SELECT in a UNION, or of the one SELECT."""
        query = query.unnest()
        if isinstance(query, exp.SetOperation):
            return self._branches(query.left) + self._branches(query.right)
        return [scope for scope in self.scopes if scope.expression is query]


class _SelectReader:
    """Adds to each `Use` what one SELECT does with its table."""

    def __init__(self, scope: Scope, resolver: _Resolver) -> None:
        self._scope = scope
        self._select: Any = scope.expression
        self._resolver = resolver

    def read(self) -> None:
        self._read_conditions()
        self._read_implicit_joins()
        self._read_order()
        self._read_mentions()

    def _origins(self, node: Any) -> list[_Origin]:
        return self._resolver.of_column(node, self._scope)

    def _read_conditions(self) -> None:
        for condition in self._scope.find_all(exp.EQ, exp.NullSafeEQ, exp.In, exp.Is, exp.Like, *_RANGES):
            clause = condition.find_ancestor(exp.Where, exp.Join, exp.Select)
            if not isinstance(clause, exp.Where | exp.Join):
                continue
            left, *right = condition.iter_expressions()
            operands = left.expressions if isinstance(left, exp.Tuple) else [left]
            for operand in operands:
                self._read_comparison(condition, operand, right)
            if isinstance(condition, exp.Binary):
                self._read_comparison(condition, right[0], [left])

    def _read_comparison(self, condition: Any, operand: Any, others: list[Any]) -> None:
        """Note how the condition uses one operand, which it compares with the others."""
        other_uses = {origin.use for other in others for origin in self._resolver.within(other, self._scope)}
        origins = self._origins(operand)
        if not origins and not other_uses:
            self._read_expression(condition, operand)
        literals = [other for other in others if isinstance(other, exp.Literal)]
        for origin in origins:
            use, column = origin
            if use in other_uses:  # No index helps to compare two columns of one row.
                continue
            if self._resolver.is_text(origin) and any(literal.is_number for literal in literals):
                use.defeated[column] = _CAST
            elif isinstance(condition, exp.Like) and literals and literals[0].name.startswith(("%", "_")):
                use.defeated[column] = _LEADING_WILDCARD
            elif isinstance(condition, (*_RANGES, exp.Like)):
                _add(use.ranges, column)
            elif other_uses or condition.args.get("query"):
                _add(use.joined, column)
            else:
                _add(use.equal, column)

    def _read_expression(self, condition: Any, operand: Any) -> None:
        """Note a condition such as DATE(placed) = ?, which only a functional index can serve."""
        origins = set(self._resolver.within(operand, self._scope))
        if len(origins) != 1 or operand.find(exp.AggFunc):
            return
        ((use, column),) = origins
        use.defeated[column] = IN_EXPRESSION
        if operand.find(exp.Query, exp.Parameter) or not isinstance(condition, _FUNCTIONAL_CONDITIONS):
            return
        expression = _on_column(operand, column)
        # A fingerprint has a question mark for each literal, in whichever way that was written.
        if "?" in fingerprint(f"SELECT {expression}".encode(errors="replace")):
            use.defeated[column] = IN_EXPRESSION_WITH_LITERAL
        elif isinstance(condition, _RANGES):
            _add(use.ranges, IndexPart("", expression=expression))
        else:
            _add(use.equal, IndexPart("", expression=expression))

    def _read_implicit_joins(self) -> None:
        """Note the columns of USING, and those that this SELECT hands to an IN."""
        origins = []
        for join in self._scope.find_all(exp.Join):
            for shared in join.args.get("using") or ():
                origins += self._resolver.of_name(shared.name.lower(), "", self._scope)
        subquery = self._select.parent
        if subquery and isinstance(subquery.parent, exp.In):
            for output in self._select.selects:
                origins += self._origins(output.unalias())
        for use, column in origins:
            _add(use.joined, column)

    def _sort_keys(self) -> list[tuple[Any, bool]]:
        """Each expression by which the rows are grouped or sorted, and whether it is descending."""
        outputs = [output.unalias() for output in self._select.selects]
        by_reference = {str(position): output for position, output in enumerate(outputs, 1)}
        by_reference |= {output.alias.lower(): output.unalias() for output in self._select.selects if output.alias}
        clause = self._select.args.get("group") or self._select.args.get("order")
        keys = []
        for term in clause.expressions if clause else []:
            node = term.this if isinstance(term, exp.Ordered) else term
            if not getattr(node, "table", ""):
                node = by_reference.get(node.name.lower(), node)
            keys.append((node, bool(term.args.get("desc"))))
        if not keys and self._select.args.get("distinct"):
            keys = [(output, False) for output in outputs]
        return keys + [(output.this, False) for output in outputs if isinstance(output, exp.Min | exp.Max)]

    def _read_order(self) -> None:
        """An index can give the order only as far as the keys are columns of one table."""
        use = None
        is_descending: dict[str, bool] = {}
        for node, descending in self._sort_keys():
            origins = self._origins(node)
            if not origins or (use and origins[0].use is not use):
                break
            use = origins[0].use
            is_descending.setdefault(origins[0].column, descending)
        if use is None:
            return
        # An index can be read backwards, so it needs a descending part only where the directions differ.
        is_mixed = len(set(is_descending.values())) > 1
        for column, descending in is_descending.items():
            if is_mixed and descending:
                _add(use.order, IndexPart(column, descending=True))
            else:
                _add(use.order, column)

    def _read_mentions(self) -> None:
        origins = [origin for node in self._scope.find_all(exp.Column) for origin in self._origins(node)]
        if not self._select.find_ancestor(exp.Exists):  # which reads no column for its star
            for output in self._select.selects:
                if output.is_star:
                    origins += self._resolver.of_name("*", getattr(output, "table", ""), self._scope)
        for use, column in origins:
            _add(use.read, column)


def _on_column(expression: Any, column: str) -> str:
    """The SQL of an expression, with the table's own column in place of any alias, and with no comment."""

    def renamed(node: Any) -> Any:
        if isinstance(node, exp.Column):
            return exp.column(column, quoted=True)
        return node

    return str(expression.unnest().transform(renamed).sql(dialect="mysql", comments=False))
