"""A discrete Bayesian network: checked when built, and never changed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from sampleworth.errors import SampleworthError, suggest
from sampleworth.network.model import Model
from sampleworth.network.names import find_variable
from sampleworth.network.noisy import NoisyMax, links
from sampleworth.network.variable import BadVariable, Variable, checked_table
from sampleworth.runtime.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Network:
    """Variables in any order. Refuses repeated names, unknown parents, cycles and faulty tables.

    `network.variables` gives the names, and `network[name]` a `Variable` with its checked table.
    """

    def __init__(self, variables: Iterable[Variable], *, name: str = "") -> None:
        given = tuple(variables) if isinstance(variables, Iterable) else ()
        if not given or not all(isinstance(variable, Variable) for variable in given):
            raise SampleworthError("A network needs a list of one or more `Variable`s.")
        self._name = str(name)
        self._names = tuple(variable.name for variable in given)
        self._positions = {name: position for position, name in enumerate(self._names)}
        if len(self._positions) < len(given):
            repeated = Counter(self._names).most_common(1)[0][0]
            raise BadVariable(f"Two variables are named {repeated!r}. Rename one.", repeated)
        parents = [self._parent_positions(variable) for variable in given]
        order = self._parents_first(parents)
        tables = [checked_table(own, [given[p] for p in above]) for own, above in zip(given, parents, strict=True)]
        self._model = _model(parents, tables, order)
        self._nodes = tuple(
            Variable(own.name, own.states, table if isinstance(table, NoisyMax) else packed, parents=own.parents)
            for own, table, packed in zip(given, tables, self._model.tables, strict=False)
        )

    @property
    def name(self) -> str:
        """The network's own name, which may be empty."""
        return self._name

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables' names, in the order given."""
        return self._names

    def plot(self) -> "Figure":
        """The graph as a matplotlib figure, made without pyplot."""
        from sampleworth.network.drawing import structure
        from sampleworth.render.plots.figure import figure_of

        return figure_of(structure(self))

    def _repr_html_(self) -> str:
        from sampleworth.network.drawing import notebook_picture

        return notebook_picture(self)

    def __getitem__(self, name: str) -> Variable:
        return self._nodes[find_variable(self._positions, name)]

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Any:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        arcs = sum(len(node.parents) for node in self._nodes)
        return f"<Network {self._name!r}: {len(self):,} variables, {arcs:,} arcs>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._nodes, self._name)

    def _parent_positions(self, variable: Variable) -> tuple[int, ...]:
        for parent in variable.parents:
            if parent not in self._positions:
                raise BadVariable(
                    f"{variable.name} has a parent {parent!r} that is not a variable. {suggest(parent, self._names)}",
                    variable.name,
                )
        return tuple(self._positions[parent] for parent in variable.parents)

    def _parents_first(self, parents: Sequence[tuple[int, ...]]) -> Sequence[int]:
        if all(parent < child for child, above in enumerate(parents) for parent in above):
            return range(len(parents))
        try:
            return list(TopologicalSorter(dict(enumerate(parents))).static_order())
        except CycleError as error:
            cycle = [self._names[variable] for variable in error.args[1]]
            shown = cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]]
            raise BadVariable(f"The arcs form a cycle: {' -> '.join(shown)}. Remove one of them.", cycle[0]) from None


def _rebuilt(variables: Sequence[Variable], name: str) -> Network:
    return Network(variables, name=name)


def _model(parents: Sequence[tuple[int, ...]], tables: Sequence[Floats | NoisyMax], order: Sequence[int]) -> Model:
    """Replace each noisy table by a chain of auxiliary variables that ends in its own variable."""
    all_parents: list[tuple[int, ...]] = list(parents)
    all_tables: list[Any] = list(tables)
    full_order: list[int] = []
    for variable in order:
        table = tables[variable]
        if isinstance(table, NoisyMax):
            *earlier, last = links(table)
            so_far: tuple[int, ...] = ()
            for link, parent in zip(earlier, parents[variable], strict=False):
                all_parents.append((*so_far, parent))
                all_tables.append(link)
                so_far = (len(all_tables) - 1,)
                full_order += so_far
            all_parents[variable], all_tables[variable] = (*so_far, *parents[variable][-1:]), last
        full_order.append(variable)
    return Model(all_parents, all_tables, full_order)
