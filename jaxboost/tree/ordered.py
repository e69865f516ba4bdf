"""Ordered categories under a monotone constraint. Trees grow on their ranks, and are saved with sets of labels."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.binning import BinnedTable
from jaxboost.data.schema import Schema
from jaxboost.tree.tree import NODE, Tree


class OrderedColumns:
    """`monotone` is as in `read_monotone`."""

    def __init__(self, schema: Schema, monotone: Array) -> None:
        self._n_bytes, self._ranks = schema.n_category_bytes, {}
        for column in (column for column in schema.categories if monotone[:, column].any()):
            place = {level: index for index, level in enumerate(schema.ordered[column])}
            places = [place.get(label, -1) for label in schema.categories[column]]
            self._ranks[column] = np.append(0, 1 + np.argsort(np.argsort(places)))  # by bin; the first is for missing

    def by_rank(self, table: BinnedTable) -> BinnedTable:
        """The table, with those columns as numbers."""
        if not self._ranks:
            return table
        by_column, categorical = table.by_column.copy(), table.bins.categorical.copy()
        for column, ranks in self._ranks.items():
            by_column[column], categorical[column] = ranks[by_column[column]], False
        return BinnedTable(table.bins._replace(categorical=categorical), by_column)

    def by_label(self, tree: Tree) -> Tree:
        """A tree that was grown on such a table, for the original one."""
        if not self._ranks:
            return tree
        nodes = np.frombuffer(bytearray(tree.nodes.data), NODE)
        right_bins = np.pad(tree.right_bins, [(0, 0), (0, self._n_bytes - tree.right_bins.shape[1])])
        for column, ranks in self._ranks.items():
            at = np.flatnonzero(~tree.is_leaf & (nodes["column"] == column))
            goes_right = np.where(ranks == 0, ~nodes["missing_left"][at, None], ranks > nodes["cut"][at, None])
            packed = np.packbits(goes_right, axis=1, bitorder="little")
            right_bins[at, : packed.shape[1]] = packed
            nodes["categorical"][at], nodes["cut"][at], nodes["threshold"][at] = True, 0, 0.0
        return tree._replace(nodes=nodes, right_bins=right_bins)

    def are_kept_by(self, tree: Tree) -> bool:
        """Whether a saved tree's splits on those columns all send the higher labels right."""
        for column, ranks in self._ranks.items():
            own = tree.right_bins[~tree.is_leaf & (tree.nodes["column"] == column)]
            goes_right = np.unpackbits(own, axis=1, bitorder="little")[:, np.argsort(ranks)[1:]]
            if (goes_right[:, 1:] < goes_right[:, :-1]).any():
                return False
        return True
