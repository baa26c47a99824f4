"""Sums Parquet profiles by key on Spark, as pagg does, and writes a report that prender draws.

Example: spark-submit scripts/spark_pagg.py -k host,sym --children -o report fleet
"""

# The workers run the real pagg on each file, and Spark adds up their reports. So no key is
# defined here. But a few results depend on all files: when the earliest recording began, for
# example. `Fleet.context` gathers such facts as rows without weight, which each pagg reads first.

import argparse
import os
import posixpath
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from pyspark import SparkFiles
from pyspark.errors import AnalysisException, PythonException
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

# A sample with none of these has no leaf, and so lacks no stack.
LEAF = ["func", "sym", "dso"]
# What a frame's label is made from, in trees and flame graphs.
NAMING = [*LEAF, "mode", "inlined", "language"]
PAGE = 4096
# A null in the name of a folder, as in `host=__HIVE_DEFAULT_PARTITION__`.
NULL = "__HIVE_DEFAULT_PARTITION__"

Row = dict[str, Any]


class Failure(Exception):
    """Something that stops the job, said in one line."""


def column(name: str) -> Column:
    """Quoted, since a tag may have a dot in its name."""
    return F.col("`" + name.replace("`", "``") + "`")


def pagg(
    program: str, words: list[str], context: pa.Table, folder: Path, keyed: Iterable[str]
) -> pa.Table:
    """The report of the context and the folder. `keyed` names more folders, such as `host=a`."""
    for name in ["", *keyed]:
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "empty.csv").write_text("count\n")
    # pagg leaves out a folder's files whose names start with `_`.
    first, report = folder / "_context.parquet", folder / "_report.parquet"
    pq.write_table(context, first)
    command = ["pagg", *words, "-q", str(first), str(folder), "-o", str(report)]
    ran = subprocess.run(command, executable=program, stderr=subprocess.PIPE, text=True)
    if ran.returncode != 0:
        lines = ran.stderr.splitlines() or [f"pagg ended with status {ran.returncode}"]
        raise Failure(re.sub(rf"^pagg: ({re.escape(str(folder))}\S*: )?", "", lines[0]))
    return pq.ParquetFile(report).read()


def with_spark_types(kind: pa.DataType) -> pa.DataType:
    """The type as which Spark reads this one from Parquet."""
    if pa.types.is_dictionary(kind):
        return with_spark_types(kind.value_type)
    if pa.types.is_list(kind):
        return pa.list_(with_spark_types(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(it.name, with_spark_types(it.type)) for it in kind])
    wider = {
        pa.uint8(): pa.int16(),
        pa.uint16(): pa.int32(),
        pa.uint32(): pa.int64(),
        pa.uint64(): pa.decimal128(20),
        pa.null(): pa.string(),
    }
    return pa.int64() if pa.types.is_duration(kind) else wider.get(kind, kind)


@dataclass
class Worker:
    """Runs pagg on each of some files. Spark sends it to the machines that do so."""

    words: list[str]
    context: pa.Table
    keyed: list[str]
    schema: pa.Schema

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for file in batch.to_pylist():
                try:
                    report = self.report(**file)
                except Failure as failure:
                    raise Failure(f"{unquote(file['name'])}: {failure}") from None
                for lacking in {*self.schema.names} - {*report.column_names}:
                    report = report.append_column(lacking, pa.nulls(len(report)))
                yield from report.select(self.schema.names).cast(self.schema).to_batches()

    def report(self, name: str, folders: str, content: bytes | None) -> pa.Table:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, folders, "samples.parquet")
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.symlink_to(unquote(urlparse(name).path))
            else:
                path.write_bytes(content)
            # The context has Spark's types, which should not replace those of the file.
            own = {*pq.read_schema(path).names} & {*self.context.column_names}
            unused = [it for it in own if self.context[it].null_count == len(self.context)]
            context = self.context.drop_columns(unused)
            return pagg(SparkFiles.get("perfpipe"), self.words, context, Path(scratch), self.keyed)


def keyed_folders(path: str) -> list[str]:
    """The parts of a path such as `eu/host=web1` that give a key."""
    return [part for part in path.split("/") if part.find("=") > 0]


def tables_in(spark: SparkSession, path: str) -> dict[str, list[str]]:
    """The finished files under the path, each with its folders below the path that give a key."""
    files = spark.read.load(path, "binaryFile", recursiveFileLookup=True).inputFiles()
    if other := [name for name in files if not name.endswith((".parquet", ".partial"))]:
        raise Failure(f"{other[0]} is no .parquet file; convert it with `psym FILE -o NEW.parquet`")
    tables = {}
    for name in files:
        if name.endswith(".parquet"):
            is_local = name.startswith("file:") and not path.startswith("file:")
            named = len(keyed_folders(os.path.abspath(path) if is_local else path))
            tables[name] = keyed_folders(unquote(posixpath.dirname(name)))[named:]
    if unfinished := len(files) - len(tables):
        print(f"spark_pagg: unfinished files left out: {unfinished}", file=sys.stderr)
    return tables


class Fleet:
    """The finished files under some paths."""

    def __init__(self, spark: SparkSession, paths: list[str], program: str) -> None:
        self.program = program
        tables = {name: parts for path in paths for name, parts in tables_in(spark, path).items()}
        if not tables:
            raise Failure(f"there is no finished .parquet file in {', '.join(paths)}")
        self.keyed = sorted({part for parts in tables.values() for part in parts})
        cells = {"name": [*tables], "folders": ["/".join(parts) for parts in tables.values()]}
        folders = F.broadcast(spark.createDataFrame(pa.table(cells)))
        found = {"pathGlobFilter": "*.parquet", "recursiveFileLookup": "true"}

        # A worker opens a local file itself. Any other has to come through Spark's memory.
        is_local = all(name.startswith("file:") for name in tables)
        content = F.lit(None).cast("binary") if is_local else F.col("content")
        files = spark.read.options(**found).load(paths, "binaryFile")
        files = files.select(F.input_file_name().alias("name"), content.alias("content"))
        self.files = files.join(folders, "name")

        rows = spark.read.options(**found).parquet(*paths, mergeSchema=True)
        if not {"count", "period", "ip", "stack", "time"} & {*rows.columns}:
            raise Failure("the input has no weights; name its columns of sums `count` and `period`")
        self.schema = rows.limit(0).toArrow().schema
        order = F.struct("_metadata.file_path", "_metadata.row_index")
        rows = rows.withColumns({"_order": order, "_name": F.input_file_name()})
        self.rows = rows.join(folders.toDF("_name", "_folders"), "_name")

    def field(self, name: str) -> Column:
        """A column of the files, or else a key in the names of their folders, or else null."""
        text = F.regexp_extract("_folders", f"(?:^|/){name}=([^/]*)", 1)
        text = F.when(~text.isin("", NULL), F.url_decode(F.replace(text, F.lit("+"), F.lit("%2B"))))
        if name not in self.schema.names:
            return text if any(it.startswith(f"{name}=") for it in self.keyed) else F.lit(None)
        return F.coalesce(column(name), text.try_cast(self.rows.schema[name].dataType))

    def fields_in(self, name: str) -> list[str]:
        """The fields of the elements of a column of lists."""
        kind = self.schema.field(name).type if name in self.schema.names else pa.null()
        is_of_structs = pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)
        return [it.name for it in kind.value_type] if is_of_structs else []

    def period(self) -> Column:
        return F.coalesce(self.field("period"), self.field("count"), F.lit(1)).cast("long")

    def table(self, rows: list[Row]) -> pa.Table:
        """Rows without weight unless they give one, with the columns of all files."""
        # With a key of branches, pagg skips a row that has none.
        blank: Row = {"count": 0, "branches": [{"from": {}, "to": {}}]}
        rows = [blank | row for row in [*rows, {}]]
        table = pa.Table.from_pylist(rows, self.schema)
        given = {name for row in rows for name, value in row.items() if value is not None}
        for name in sorted(given - {*self.schema.names, "branches"}):
            table = table.append_column(name, pa.array([row.get(name) for row in rows]))
        return table

    def try_pagg(self, words: list[str], context: pa.Table) -> pa.Schema:
        """The columns of the report. pagg refuses here what it would refuse for the fleet."""
        with tempfile.TemporaryDirectory() as scratch:
            report = pagg(self.program, words, context, Path(scratch), self.keyed)
        return pa.schema([(it.name, with_spark_types(it.type)) for it in report.schema])

    def context(self, keys: list[str], *, children: bool) -> pa.Table:
        """What pagg must know of the other files to give each one's rows the same keys."""
        rows = self.code_pages() if "code_page" in keys else []
        if "time" in keys and "started" in self.schema.names:
            rows += collect(self.rows.agg(F.min("started").alias("started")))
        if any(key.startswith(("srcfile", "srcline")) for key in keys):
            rows += self.source_files(with_frames=children)
        units = self.rows.select(*(self.field(it).alias(it) for it in ("event", "unit")))
        return self.table(rows + collect(units.dropna(subset="unit").distinct()))

    def code_pages(self) -> list[Row]:
        """The first sample in each page of a file, whose address names that page."""
        names = ["dso_path", "build_id", "dso_offset", "ip"]
        path, build_id, offset, ip = map(self.field, names)
        page = F.floor((offset.cast("decimal(21)") - ip % PAGE) / PAGE)
        sample = F.struct(*(self.field(it).alias(it) for it in names))
        pages = self.rows.where(path.isNotNull() & page.isNotNull()).groupBy(path, build_id, page)
        return collect(pages.agg(F.min_by(sample, "_order").alias("first")).select("first.*"))

    def source_files(self, *, with_frames: bool) -> list[Row]:
        """All source files, since those of one name get the folders that tell them apart."""

        def files(lists: Column) -> list[str]:
            distinct = self.rows.select(F.explode(lists)).dropna().distinct()
            return sorted(row[0] for row in distinct.collect())

        rows: list[Row] = [{"file": it} for it in files(F.array(self.field("file")))]
        if with_frames and "file" in self.fields_in("stack"):
            rows += [{"file": it} for it in files(F.col("stack.file"))]
        for end in {"from", "to"} & {*self.fields_in("branches")}:
            if "file" in self.schema.field("branches").type.value_type[end].type.names:
                paths = files(F.col("branches")[end]["file"])
                rows += [{"branches": [{"from": {}, "to": {}, end: {"file": it}}]} for it in paths]
        return rows

    def stack_coverage(self) -> pa.Table:
        """Each file's weight with and without stacks, which `pagg --children` checks."""
        # One field is enough to count frames, and saves Spark from reading the others.
        stack = F.col(".".join(["stack", *self.fields_in("stack")[:1]]))
        kinds = [self.field(it).alias(it) for it in ("event", "stack_truncated")]
        kinds += [F.when(self.field(it).isNotNull(), "?").alias(it) for it in LEAF]
        kinds += [(F.size(stack) > 0).alias("stack")]
        sums = self.rows.groupBy("_name", *kinds).agg(F.sum(F.abs(self.period())).alias("period"))
        # pagg marks the samples of a file without stacks as truncated.
        is_flat = F.max("stack").over(Window.partitionBy("_name")).isNull()
        sums = sums.withColumn(
            "stack_truncated", is_flat | F.col("stack_truncated").cast("boolean")
        )
        rows = collect(sums.drop("_name"))
        frame: Row | str = {} if self.fields_in("stack") else "?"
        return self.table([row | {"stack": [frame] if row["stack"] else None} for row in rows])

    def negative_periods(self) -> DataFrame:
        negative = self.rows.where(self.period() < 0)
        events = negative.groupBy(self.field("event").cast("string").alias("_event"))
        return events.agg(F.sum(self.period()).alias("_negative"))

    def reports(self, words: list[str], context: pa.Table, schema: pa.Schema) -> DataFrame:
        """These columns of pagg's report of each file."""
        # Each pagg must know the keys of other files' folders, and which of them are not numbers.
        texts = {it.name for it in schema if it.type == pa.string()}
        names = {part.partition("=")[0] for part in self.keyed}
        keyed = [f"{it}={'-' if unquote(it) in texts else NULL}" for it in names]
        worker = Worker(words, context, keyed, schema)
        return self.files.mapInArrow(lambda it: worker(it), from_arrow_schema(schema))


def collect(rows: DataFrame) -> list[Row]:
    """Through Arrow, which keeps the time zone of a timestamp."""
    collected: list[Row] = rows.toArrow().to_pylist()
    return collected


def folded_stacks(fleet: Fleet, keys: list[str], words: list[str], context: pa.Table) -> DataFrame:
    """A row for each file, key and stack. Frames lose the fields that would keep hosts apart."""
    fields = fleet.fields_in("stack") or NAMING
    # A derived key may be made of any field.
    if {*keys} <= {*fleet.schema.names, *(unquote(it).partition("=")[0] for it in fleet.keyed)}:
        fields = [name for name in fields if name in NAMING or name in keys]
    # A sample without a stack is a stack of one frame, which is made of these.
    leaf = [name for name in NAMING if name in fleet.schema.names]
    words = [*words, "-g", "-k", ",".join([*keys, *leaf])]
    schema = fleet.try_pagg(words, context)
    known = fleet.schema.field("stack").type.value_type if fleet.fields_in("stack") else None
    frames = pa.list_(known or pa.struct([("func", pa.string()), ("sym", pa.string())]))
    frame = pa.struct([it for it in frames.value_type if it.name in fields])
    kept = [it for it in schema if it.name != "branches"]
    kept = [it.with_type(pa.list_(frame)) if pa.types.is_list(it.type) else it for it in kept]
    rows = fleet.reports(words, context, pa.schema(kept))
    own = F.struct(*((column(it) if it in leaf else F.lit(None)).alias(it) for it in frame.names))
    stack = F.when(F.size("stack") > 0, F.col("stack")).otherwise(F.array(own))
    return rows.withColumn("stack", stack).drop(*({*leaf} - {*keys}))


def aggregate(fleet: Fleet, flags: argparse.Namespace) -> DataFrame:
    """The report. With both children and stacks, the inclusive weights get a row of their own."""
    quantum = ["--time-quantum", flags.time_quantum] if flags.time_quantum else []
    words = [*quantum, *["--children"] * flags.children]
    words += [] if flags.keys is None else ["-k", flags.keys]
    all_words = [*words, *["-g"] * flags.folded]
    names = fleet.try_pagg(all_words, fleet.table([])).names
    keys = [name for name in names[: names.index("count")] if name != "event"]
    if flags.children:
        fleet.try_pagg(words, fleet.stack_coverage())
    context = fleet.context(keys, children=flags.children)
    schema = fleet.try_pagg(words, context)
    sums = [it.name for it in schema if it.name not in keys and it.type == pa.int64()]
    shares = [name for name in ("children_overhead", "overhead") if name in schema.names]

    rows = fleet.reports(words, context, schema)
    if flags.folded:
        summaries = rows.drop(*(name for name in sums if not name.startswith("children_")))
        rows = folded_stacks(fleet, keys, quantum, context)
        if flags.children:
            rows = rows.unionByName(summaries, allowMissingColumns=True)
    groups = [column(name) for name in rows.columns if name not in sums + shares]
    report = rows.groupBy(*groups).agg(*(F.coalesce(F.sum(it), F.lit(0)).alias(it) for it in sums))

    # Shares are of the periods without their signs.
    is_same_event = F.col("event").eqNullSafe(F.col("_event"))
    report = report.join(F.broadcast(fleet.negative_periods()), is_same_event, "left")
    total = F.sum("period").over(Window.partitionBy("event"))
    total -= 2 * F.coalesce(F.col("_negative"), F.lit(0))
    periods = [name.replace("overhead", "period") for name in shares]
    for name, period in zip(shares, periods, strict=True):
        share = F.when(total == 0, 0.0).otherwise(100.0 * F.col(period) / total)
        report = report.withColumn(name, share)
    report = report.where(reduce(Column.__or__, (F.col(name) != 0 for name in sums)))
    order = [F.asc_nulls_last("event"), *map(F.desc, periods)]
    order += [column(key).asc_nulls_last() for key in keys]
    names = [name for name in fleet.try_pagg(all_words, context).names if name in report.columns]
    return report.select(*map(column, names)).orderBy(*order)


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="spark_pagg", description=__doc__)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="Parquet files, or folders of them")
    add("-o", "--output", required=True, metavar="FOLDER", help="a new folder for the report")
    add("-k", "--keys", metavar="KEY,...", help="any keys of pagg, with the same default")
    add("--children", action="store_true", help="also credit each key with what it called")
    add("-g", "--folded", action="store_true", help="keep the stacks, merged by their names")
    add("--time-quantum", metavar="TIME", help="the intervals of the key time; default: 100ms")
    return parser.parse_args(words)


def run(spark: SparkSession, flags: argparse.Namespace) -> None:
    program = shutil.which("perfpipe")
    if program is None:
        raise Failure("perfpipe is not in PATH; install it where the driver runs")
    program = os.path.abspath(program)
    spark.sparkContext.addFile(program)
    spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    try:
        aggregate(Fleet(spark, flags.paths, program), flags).write.parquet(flags.output)
    except PythonException as error:
        if said := re.search(r"^\S*Failure: (.*)", str(error), re.MULTILINE):
            raise Failure(said[1]) from None
        raise


def main() -> None:
    flags = parse(sys.argv[1:])
    try:
        with SparkSession.builder.appName("spark_pagg").getOrCreate() as spark:
            spark.sparkContext.setLogLevel("ERROR")
            run(spark, flags)
    except (Failure, AnalysisException) as failure:
        sys.exit(f"spark_pagg: {str(failure).splitlines()[0]}")


if __name__ == "__main__":
    main()
