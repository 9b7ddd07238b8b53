"""Networks from pgmpy and pyAgrum objects. Neither package is imported: only the object's own methods are used."""

from typing import Any

import numpy as np

from overmind.models.builder import NetworkBuilder
from overmind.models.errors import InputError
from overmind.models.network import Network


def adopt(foreign: Any) -> Network:
    """A copy of a pgmpy `DiscreteBayesianNetwork` or a pyAgrum `BayesNet`."""
    if hasattr(foreign, "get_cpds") and not hasattr(foreign, "get_inter_edges"):
        return _from_pgmpy(foreign)
    if hasattr(foreign, "cpt") and hasattr(foreign, "variable"):
        return _from_agrum(foreign)
    raise InputError(f"A {type(foreign).__name__} is not a model, a path, or a pgmpy or pyAgrum Bayesian network.")


def _from_pgmpy(network: Any) -> Network:
    builder, tables = NetworkBuilder(str(network.name or "")), {cpd.variable: cpd for cpd in network.get_cpds()}
    for node in network.nodes():
        if not hasattr(tables.get(node), "state_names"):
            raise InputError(f"Variable {node!r} has no table of probabilities.")
        builder.variable(str(node), tables[node].state_names[node])
    for node, cpd in tables.items():
        parents, values = cpd.variables[1:], np.moveaxis(np.asarray(cpd.values), 0, -1)
        if set(parents) != set(network.get_parents(node)):
            raise InputError(f"The table of {node!r} is not over that variable's parents.")
        for axis, parent in enumerate(parents):  # each table has its own order of a parent's states, or no names
            own, declared = list(cpd.state_names[parent]), list(tables[parent].state_names[parent])
            if set(own) == set(declared):
                values = values.take([own.index(state) for state in declared], axis)
            elif own != list(range(len(declared))):
                raise InputError(f"The table of {node!r} gives {parent!r} other states than its own table does.")
        builder.table(str(node), values, [str(parent) for parent in parents])
    return builder.build()


def _from_agrum(network: Any) -> Network:
    builder, nodes = NetworkBuilder(), sorted(network.nodes())
    for node in nodes:
        builder.variable(network.variable(node).name(), network.variable(node).labels())
    for node in nodes:
        table = network.cpt(node)
        # Its first variable, the child, changes fastest.
        *parents, child = (table.variable(axis).name() for axis in reversed(range(table.nbrDim())))
        builder.table(child, table.toarray(), parents)
    return builder.build()
