"""Packs from one version to the next: pointing into them, and cutting out what no row points to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, codes, to_numpy, with_columns
from synth.data.digest import digest, sha256
from synth.data.mirror import TRANSFERS
from synth.data.parts import READ_AHEAD_BYTES, Damaged, add_rows, broken, pack_path, read_rows, verify_media
from synth.data.rows import Rows
from synth.data.storage import Location, copy, file_size, is_copy, read_ranges, whole_file
from synth.parallel import thread_map

SPAN = ("pack", "pack_offset", "pack_bytes")


class EarlierMedia:
    """The media of a dataset's last version, for the next one to point into.

    Args:
        home: The folder that holds the last version's packs.
        folder: That of the next version.
        check: Whether to hash the media too, and not only to see that its pack is there.
    """

    def __init__(self, home: Location, folder: Location, check: bool) -> None:
        self._home, self._folder, self._check = home, folder, check
        self._is_there = cache(lambda pack: pack is None or pack_path(home, pack).is_file())
        self._link = cache(self._link_pack)

    def are_usable(self, rows: pa.Table) -> Array:
        numbers, packs = codes(rows["pack"])
        usable = [
            self._is_there(pack) and self._is_intact(rows, numbers == i) for i, pack in enumerate(packs)
        ]
        return np.array(usable, bool)[numbers]

    def _is_intact(self, rows: pa.Table, which: Array) -> bool:
        try:
            if self._check:
                verify_media(self._home, rows.filter(which))
        except Damaged:
            return False
        return True

    def linked(self, rows: pa.Table) -> pa.Table:
        """The same rows, once their packs are in the next version's folder."""
        for pack in pc.unique(rows["pack"]).drop_null().to_pylist():
            self._link(pack)
        return rows

    def _link_pack(self, pack: str) -> None:
        if not is_copy(source := pack_path(self._home, pack), target := pack_path(self._folder, pack)):
            copy(source, target)


class Repacker:
    """Copies each pack that holds more than these rows' media to a new one. The old packs stay.

    Args:
        folder: Holds the packs.
        tables: All the rows that will point into them.
    """

    def __init__(self, folder: Location, tables: Iterable[Rows]) -> None:
        self._folder, spans = folder, defaultdict(list)
        for batch in (batch for rows in tables for batch in rows.batches(SPAN)):
            batch = batch.filter(batch["pack"].is_valid()) if "pack" in batch.column_names else batch[:0]
            for pack, own in _by_pack(batch):
                spans[pack].append(np.stack([to_numpy(batch[name])[own] for name in SPAN[1:]], 1))
        copies = thread_map(lambda pack: self._copy(pack, np.concatenate(spans[pack])), spans, TRANSFERS)
        self._moves = {pack: move for pack, move in zip(spans, copies, strict=True) if move}
        self.whole_packs = {*spans} - {*self._moves}
        """Those that were not copied."""

    def _copy(self, pack: str, spans: Array) -> tuple[str, Array, Array] | None:
        """The new pack's name, and the old and new offsets."""
        path, spans = pack_path(self._folder, pack), spans[np.lexsort((-spans[:, 1], spans[:, 0]))]
        spans = spans[np.r_[True, np.diff(spans[:, 0]) > 0]]
        ends = np.cumsum(spans[:, 1])
        if (size := file_size(path)) is None or size < spans[-1].sum():
            raise broken(path, "missing" if size is None else "damaged")
        if size == ends[-1]:
            return None
        name = digest(pack, sha256(spans.tobytes()))
        with whole_file(pack_path(self._folder, name)) as file:
            for block in np.split(spans, np.flatnonzero(np.diff(ends // READ_AHEAD_BYTES)) + 1):
                file.writelines(read_ranges(path, block.tolist()))
        return name, spans[:, 0], ends - spans[:, 1]

    def moves_any(self, packs: Iterable[str | None]) -> bool:
        return any(pack in self._moves for pack in packs)

    def moved(self, batch: pa.Table) -> pa.Table:
        """The rows, pointing into the new packs."""
        if not self.moves_any(pc.unique(batch["pack"]).to_pylist()):
            return batch
        names, offsets = to_numpy(batch["pack"]).copy(), to_numpy(batch["pack_offset"].fill_null(0)).copy()
        for pack, own in _by_pack(batch):
            if pack in self._moves:
                names[own], old, new = self._moves[pack]
                offsets[own] = new[np.searchsorted(old, offsets[own])]
        absent = to_numpy(batch["pack"].is_null())
        columns = {"pack": pa.array(names, pa.string()), "pack_offset": pa.array(offsets, mask=absent)}
        return with_columns(batch, columns)

    def moved_parts(self, parts: Mapping[str, str]) -> dict[str, str]:
        """The folder's parts, with a new one in place of each that pointed into a copied pack."""

        def rewritten(part: tuple[str, str]) -> tuple[str, str]:
            new = self.moved(rows := read_rows(self._folder, *part))
            return part if new is rows else add_rows(self._folder, new)

        return dict(thread_map(rewritten, parts.items()) if self._moves else parts)


def _by_pack(batch: pa.Table) -> Iterable[tuple[str, Array]]:
    """Each pack, with the positions of its rows."""
    if not len(batch):
        return []
    numbers, packs = codes(batch["pack"])
    runs = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    return zip(packs, runs, strict=True)
