"""Fixtures for every test."""

import pytest

# Sizes that tests make small, so that a few rows take the ways that large data does.
SIZES = {
    "absorb_chunk_rows": "estimators.absorb.schur._CHUNK_ROWS",
    "absorb_piece_cells": "estimators.absorb.means._PIECE_CELLS",
    "absorb_steps": "estimators.absorb.schur.MOST_STEPS",
    "aligned_bytes": "data.csv.spaces._BLOCK_BYTES",
    "block_rows": "data.arrays._MOST_BLOCK_ROWS",
    "cached_bytes": "design.cached._MOST_HELD_BYTES",
    "compiled_cells": "linalg.backends.choice.COMPILED_FROM_CELLS",
    "descent_rounds": "estimators.penalised.descent._MOST_ROUNDS",
    "descent_sweeps": "estimators.penalised.descent._SWEEPS",
    "device_block_cells": "data.array_source._DEVICE_BLOCK_CELLS",
    "device_piece_cells": "linalg.backends.torch_sums.PIECE_CELLS",
    "exact_one_out_rows": "estimators.retransformation._MOST_EXACT_ROWS",
    "held_bytes": "design.held_source._MOST_HELD_BYTES",
    "held_out_work": "validation.held_out._MOST_WORK",
    "kept_bytes": "design.source_dataset._MOST_KEPT_BYTES",
    "least_levels": "inference.levels._LEAST_LEVELS",
    "least_run": "estimators.windows.fitting._LEAST_RUN",
    "group_piece_cells": "estimators.each.rows._PIECE_CELLS",
    "line_bytes": "data.csv.text.MOST_LINE_BYTES",
    "model_bytes": "export.document.MOST_BYTES",
    "most_levels": "design.levels.MOST_LEVELS",
    "piece_bytes": "data.csv.text.PIECE_BYTES",
    "progress_delay": "cli.output._QUIET_SECONDS",
    "quantile_pivots": "estimators.quantile.simplex.MOST_PIVOTS",
    "quantile_sample": "estimators.quantile.solver.LEAST_SAMPLE",
    "reweighting_steps": "estimators.robust.reweighting.MOST_STEPS",
    "search_levels": "searching.columns.MOST_LEVELS",
    "search_rows": "searching.sampling.MOST_ROWS",
    "sgd_buffer_bytes": "estimators.sgd.pool.BUFFER_BYTES",
    "sgd_buffer_pieces": "estimators.sgd.pool._PIECES_IN_BUFFER",
    "sgd_overlap_rows": "estimators.sgd.pool._OVERLAP_FROM_ROWS",
    "share_bytes": "data.dask.workers.SHARE_BYTES",
    "sketch_capacity": "formula.quantiles.CAPACITY",
    "sparse_share": "linalg.moments._SPARSE_SHARE",
    "spool_cells": "data.formats.spooled.PIECE_CELLS",
    "spread_rows": "jobs.spread._MOST_ROWS",
    "statistical_bytes": "data.formats.statistical._PIECE_BYTES",
    "stream_cells": "data.record_batches._PARTITION_CELLS",
    "stream_rows": "data.record_batches._LEAST_PARTITION_ROWS",
    "synthetic_cells": "synthetic._BLOCK_CELLS",
    "unpacked_bytes": "data.excel.MOST_UNPACKED_BYTES",
    "unpacked_file_bytes": "data.formats.packing.MOST_UNPACKED_BYTES",
    "wide_columns": "estimators.penalised.folded._WIDE_FROM_COLUMNS",
}


@pytest.fixture
def tune(monkeypatch):
    """tune(piece_bytes=2000) changes one of `SIZES` for the length of a test."""

    def change(**values):
        for name, value in values.items():
            monkeypatch.setattr(f"lineal.{SIZES[name]}", value)

    return change
