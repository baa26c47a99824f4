"""Sums Parquet profiles by key on Spark, as pagg does, and writes a report that prender draws.

Example: spark-submit scripts/spark_pagg.py -k host,sym --children -o report fleet
"""

import argparse
import difflib
import re
import sys
from collections.abc import Callable, Collection
from functools import reduce

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

WEIGHTS = {"count": 1, "period": 1, "lost": 0}
MEASURE = re.compile(
    r"count|period|lost|overhead|delta|significant|(children|distinct|before|after)_.*"
)
ALIASES = {"symbol": "sym", "symbol_size": "sym_size", "tgid": "pid", "addr": "ip"}
SOURCES = {
    "symoff": ["sym", "sym_offset"],
    "srcline": ["file", "line"],
    "srcfile": ["file"],
    "caller": ["stack"],
    "code_page": ["ip"],
}
# What a frame's label is made from, in trees and flame graphs.
NAMING = ["func", "sym", "dso", "mode", "inlined"]
# The keys of which each frame of a stack has a value of its own.
OF_FRAMES = {*NAMING, *SOURCES, "dso_path", "build_id", "file_id", "dso_size", "dso_offset"}
OF_FRAMES |= {"address", "sym_offset", "sym_size", "file", "line", "ip"}
NANOSECONDS = {"": 1, "ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}

# Gives a column of a sample, or a field of a frame, by its name. One that is missing is null.
Fields = Callable[[str], Column]


class Failure(Exception):
    """Something that stops the job, said in one line."""


def column(name: str) -> Column:
    """Quoted, since a tag may have a dot in its name."""
    return F.col("`" + name.replace("`", "``") + "`")


def value_of(key: str, field: Fields, has: Collection[str]) -> Column:
    """The key of a sample or a frame, derived where it has no value of its own."""
    if key == "caller" or key not in SOURCES or SOURCES[key][0] not in has:
        return field(key)
    base_name = F.substring_index(field("file"), "/", -1)
    # Spark reads a uint64 as a decimal, which `hex` would first cast to a signed number.
    offset = F.concat(F.lit("+0x"), F.lower(F.conv(field("sym_offset").cast("string"), 10, 16)))
    derived = {
        "symoff": F.concat(field("sym"), F.coalesce(offset, F.lit(""))),
        "srcline": F.concat(
            base_name, F.lit(":"), F.coalesce(field("line"), F.lit(0)).cast("string")
        ),
        "srcfile": base_name,
        "code_page": field("ip") - field("ip") % 4096,
    }
    return F.coalesce(field(key), derived[key])


class Profile:
    """A table of samples, and the keys that it is summed by."""

    def __init__(self, rows: DataFrame, keys: list[str], quantum: int) -> None:
        self.rows, self.quantum = rows, quantum
        self.frame_fields: list[str] = []
        if "stack" in rows.columns:
            self.frame_fields = rows.select(F.explode("stack")).select("col.*").columns
        self.keys = list(dict.fromkeys([*map(self.resolve, keys), "event"]))

    def resolve(self, typed: str) -> str:
        key = typed if typed in self.rows.columns else ALIASES.get(typed, typed)
        if MEASURE.fullmatch(key) or key == "stack":
            raise Failure(f"`{key}` is no key; weights are summed, and -g keeps the stacks")
        if key not in self.rows.columns:
            for source in SOURCES.get(key, [key]):
                self.require(source, f"the key `{typed}`")
        return key

    def require(self, name: str, wanted_by: str) -> None:
        if name not in self.rows.columns:
            near = difflib.get_close_matches(name, [*self.rows.columns, *SOURCES], 1, 0.8)
            cure = f"did you mean `{near[0]}`?" if near else "names come from psym, stacks from -g"
            raise Failure(f"the input has no column `{name}`, which {wanted_by} needs; {cure}")

    def field(self, name: str) -> Column:
        return column(name) if name in self.rows.columns else F.lit(None)

    def fields_of(self, frame: Column) -> Fields:
        return lambda name: frame[name] if name in self.frame_fields else F.lit(None)

    def caller(self, stack: Column) -> Column:
        """The real function that called the real function of the stack's first frame."""
        real = F.filter(stack, lambda it: ~self.fields_of(it)("inlined").eqNullSafe(True))
        field = self.fields_of(F.get(real, 1))
        return F.coalesce(field("sym"), field("func"))

    def own_key(self, key: str) -> Column:
        if key == "caller" and self.frame_fields:
            return F.coalesce(self.field(key), self.caller(F.col("stack")))
        if key == "time":
            return F.col(key) - F.pmod(F.col(key), F.lit(self.quantum))
        if key == "event":
            return self.field(key).cast("string")
        return value_of(key, self.field, self.rows.columns)

    def own_keys(self) -> list[Column]:
        return [self.own_key(key).alias(key) for key in self.keys]

    def weights(self) -> list[Column]:
        return [
            F.coalesce(self.field(name), F.lit(default)).cast("long").alias(name)
            for name, default in WEIGHTS.items()
        ]

    def own_rows(self, *more: Column) -> DataFrame:
        return self.rows.select(*self.own_keys(), *self.weights(), *more)

    def children_rows(self) -> DataFrame:
        """A row for each sample and distinct key in its stack, so that recursion counts once."""

        def keys_at(frame: Column, depth: Column) -> Column:
            def value(key: str) -> Column:
                if key not in OF_FRAMES:
                    return self.own_key(key)
                if key == "caller":
                    return self.caller(F.slice("stack", depth + 1, F.size("stack")))
                return value_of(key, self.fields_of(frame), self.frame_fields)

            return F.struct(*(value(key).alias(key) for key in self.keys))

        # The leaf's keys are the sample's own, which has some that frames lack.
        outer = F.filter(F.transform("stack", keys_at), lambda _, depth: depth > 0)
        leaf = F.array(F.struct(*self.own_keys()))
        every = F.array_distinct(F.coalesce(F.concat(leaf, outer), leaf))
        count, period, _ = self.weights()
        weights = [count.alias("children_count"), period.alias("children_period")]
        return self.rows.select(F.inline(every), *weights)

    def folded_stack(self) -> list[Column]:
        """The stack with only the fields that label or key its frames, and how it ends."""
        keyed = [source for key in self.keys for source in SOURCES.get(key, [key])]
        names = [name for name in self.frame_fields if name in NAMING or name in keyed]

        def frame(field: Fields) -> Column:
            return F.struct(*(field(name).alias(name) for name in names))

        frames = F.transform("stack", lambda it: frame(self.fields_of(it)))
        stack = F.when(F.size("stack") > 0, frames).otherwise(F.array(frame(self.field)))
        endings = {"stack_truncated", "stack_fault"} & {*self.rows.columns} - {*self.keys}
        return [stack.alias("stack"), *map(F.col, sorted(endings))]


def aggregate(profile: Profile, *, children: bool, stacks: bool) -> DataFrame:
    """The report. With both children and stacks, the inclusive weights get a row of their own."""
    rows = profile.own_rows(*(profile.folded_stack() if stacks else []))
    if children:
        rows = rows.unionByName(profile.children_rows(), allowMissingColumns=True)
    sums = [name for name in rows.columns if MEASURE.fullmatch(name)]
    groups = [column(name) for name in rows.columns if name not in sums]
    report = rows.groupBy(*groups).agg(*(F.coalesce(F.sum(it), F.lit(0)).alias(it) for it in sums))
    report = report.where(reduce(Column.__or__, (F.col(name) != 0 for name in sums)))

    total = F.sum("period").over(Window.partitionBy("event"))
    prefixes = ["children_", ""] if children else [""]
    for prefix in prefixes:
        share = F.when(total == 0, 0.0).otherwise(100.0 * F.col(f"{prefix}period") / total)
        report = report.withColumn(f"{prefix}overhead", share)
    heaviest = [F.desc(f"{prefix}period") for prefix in prefixes]
    return report.orderBy("event", *heaviest, *(column(it).asc_nulls_last() for it in profile.keys))


def read(spark: SparkSession, paths: list[str]) -> DataFrame:
    """The finished files under the paths, with the columns of all of them."""
    files = spark.read.load(paths, "binaryFile", recursiveFileLookup=True).inputFiles()
    if other := [name for name in files if not name.endswith((".parquet", ".partial"))]:
        raise Failure(f"{other[0]} is no .parquet file; convert it with `psym FILE -o NEW.parquet`")
    tables = [name for name in files if name.endswith(".parquet")]
    if not tables:
        raise Failure(f"there is no finished .parquet file in {', '.join(paths)}")
    if unfinished := len(files) - len(tables):
        print(f"spark_pagg: unfinished files left out: {unfinished}", file=sys.stderr)
    # Spark either searches all folders, or takes columns from names such as `host=web1`.
    is_partitioned = all("=" in name.split("/")[-2] for name in tables)
    return spark.read.parquet(
        *paths, mergeSchema=True, pathGlobFilter="*.parquet", recursiveFileLookup=not is_partitioned
    )


def duration(text: str) -> int:
    parts = re.fullmatch(r"([1-9]\d*)([a-z]*)", text)
    if not parts or parts[2] not in NANOSECONDS:
        raise argparse.ArgumentTypeError("expected a whole time such as 100ms, 2s or 5m")
    return int(parts[1]) * NANOSECONDS[parts[2]]


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="spark_pagg", description=__doc__)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="Parquet files, or folders of them")
    add("-o", "--output", required=True, metavar="FOLDER", help="a new folder for the report")
    add("-k", "--keys", default="comm,dso,sym", metavar="KEY,...", help="default: %(default)s")
    add("--children", action="store_true", help="also credit each key with what it called")
    add("-g", "--folded", action="store_true", help="keep the stacks, merged by their names")
    add("--time-quantum", type=duration, default="100ms", metavar="TIME", help="for the key time")
    return parser.parse_args(words)


def run(spark: SparkSession, flags: argparse.Namespace) -> None:
    spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    spark.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", False)
    keys = [key.strip() for key in flags.keys.split(",") if key.strip()]
    profile = Profile(read(spark, flags.paths), keys, flags.time_quantum)
    if flags.children or flags.folded:
        profile.require("stack", "--children" if flags.children else "-g")
    aggregate(profile, children=flags.children, stacks=flags.folded).write.parquet(flags.output)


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
