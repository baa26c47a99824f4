"""Sums Parquet profiles by key on Spark, as pagg does, and writes a report that prender draws.

Example: spark-submit scripts/spark_pagg.py -k host,sym --children -o report fleet
"""

import argparse
import difflib
import os
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import reduce
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

MEASURE = re.compile(
    r"count|period|lost|unsampled|overhead|delta|significant|(children|distinct|before|after)_.*"
)
ALIASES = {"symbol": "sym", "symbol_size": "sym_size", "tgid": "pid", "addr": "ip"}
SOURCES = {
    "symoff": ["sym", "sym_offset"],
    "srcline": ["file", "line"],
    "srcfile": ["file"],
    "caller": ["stack"],
    "code_page": ["ip"],
}
PAGE = 4096
UNITS = ["nanoseconds", "bytes"]
# The share of an event's period that may come from recordings without stacks.
WITHOUT_STACKS = 0.01
# What a frame's label is made from, in trees and flame graphs.
NAMING = ["func", "sym", "dso", "mode", "inlined", "language"]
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


def suffixes(path: str) -> list[str]:
    """The base name, and then ever longer ends of the path."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]


def names_of_namesakes(files: Iterable[str]) -> dict[str, str]:
    """The shortest end that tells each file apart, for those that need more than a base name."""
    paths = {file: posixpath.normpath(file) for file in files}
    owners = Counter(end for path in set(paths.values()) for end in suffixes(path))
    names = {
        file: next((end for end in suffixes(path) if owners[end] == 1), path)
        for file, path in paths.items()
    }
    return {file: name for file, name in names.items() if "/" in name}


class Profile:
    """A table of samples, and the keys that it is summed by."""

    def __init__(self, rows: DataFrame, keys: list[str], quantum: int, *, children: bool) -> None:
        self.rows, self.quantum = rows, quantum
        self.frame_fields: list[str] = []
        if "stack" in rows.columns:
            self.frame_fields = rows.select(F.explode("stack")).select("col.*").columns
        self.keys = list(dict.fromkeys([*map(self.resolve, keys), "event"]))
        self.file_names: dict[str, str] = {}
        if {"srcline", "srcfile"} & {*self.keys}:
            self.file_names = self.namesakes(with_frames=children)
        if "code_page" in self.keys and "ip" in rows.columns:
            self.add_code_pages()
        # When the earliest recording began, if `time` counts from then.
        self.origin: int | None = None
        if "time" in self.keys and "started" in {*rows.columns} - {*self.keys}:
            self.origin = rows.agg(F.min(F.unix_micros("started"))).collect()[0][0]

    def namesakes(self, *, with_frames: bool) -> dict[str, str]:
        files = F.array(self.field("file").cast("string"))
        if with_frames and "file" in self.frame_fields:
            files = F.coalesce(F.concat(files, F.col("stack.file")), files)
        distinct = self.rows.select(F.explode(files)).dropna().distinct()
        return names_of_namesakes(row[0] for row in distinct.collect())

    def add_code_pages(self) -> None:
        """Gives each page of a file one address, that at which it was first sampled."""
        within = F.col("ip") % PAGE
        own = F.col("ip") - within
        number = F.floor((self.field("dso_offset") - within) / PAGE)
        place = F.struct(self.field("dso_path"), self.field("build_id"), number)
        place = F.when(self.field("dso_path").isNotNull() & number.isNotNull(), place)
        placed = self.rows.withColumn("_place", place)
        pages = placed.groupBy("_place").agg(F.min_by(own, "_order").alias("_page"))
        page = F.coalesce(self.field("code_page"), F.col("_page"), own)
        self.rows = placed.join(pages, "_place", "left").withColumn("code_page", page)

    def check_stacks(self) -> None:
        """Callers would get no credit for the samples of a recording that has no stacks."""
        has_stack = F.coalesce(F.size("stack") > 0, F.lit(False))
        has_leaf = F.coalesce(*map(self.field, ["dso", "sym", "func"])).isNotNull()
        is_marked = self.field("stack_truncated").eqNullSafe(True)
        period = F.abs(self.weights()["period"])

        def total(condition: Column) -> Column:
            return F.sum(F.when(condition, period).otherwise(0))

        bare = ~has_stack & has_leaf
        stacked, marked, unmarked = (
            total(has_stack),
            total(bare & is_marked),
            total(bare & ~is_marked),
        )
        recordings = self.rows.groupBy(
            self.own_key("event").alias("of"), self.field("started")
        ).agg(
            stacked.alias("stacked"),
            (marked + F.when(stacked == 0, unmarked).otherwise(0)).alias("bare"),
            (stacked + marked + unmarked).alias("all"),
        )
        for event, some, without, period_sum in (
            recordings.groupBy("of").sum("stacked", "bare", "all").collect()
        ):
            if some and without > WITHOUT_STACKS * period_sum:
                raise Failure(
                    f"{without / period_sum:.0%} of {event} was recorded without stacks, so "
                    "callers would get too little; leave those recordings out, or drop --children"
                )

    def value_of(self, key: str, field: Fields, has: Collection[str]) -> Column:
        """The key of a sample or a frame, derived where it has no value of its own."""
        if key not in {"symoff", "srcline", "srcfile"} or SOURCES[key][0] not in has:
            return field(key)
        file = F.substring_index(field("file"), "/", -1)
        if self.file_names:
            names = F.create_map(*(F.lit(it) for pair in self.file_names.items() for it in pair))
            file = F.coalesce(F.try_element_at(names, field("file")), file)
        # Spark reads a uint64 as a decimal, which `hex` would first cast to a signed number.
        digits = F.lower(F.conv(field("sym_offset").cast("string"), 10, 16))
        line = F.coalesce(field("line"), F.lit(0)).cast("string")
        derived = {
            "symoff": F.concat(field("sym"), F.coalesce(F.concat(F.lit("+0x"), digits), F.lit(""))),
            "srcline": F.concat(file, F.lit(":"), line),
            "srcfile": file,
        }
        return F.coalesce(field(key), derived[key])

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
            hint = f"did you mean `{near[0]}`?" if near else "names come from psym, stacks from -g"
            raise Failure(f"the input has no column `{name}`, which {wanted_by} needs; {hint}")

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
            time = F.col(key)
            if self.origin is not None:
                time += F.coalesce(F.unix_micros("started") - self.origin, F.lit(0)) * 1000
            return time - F.pmod(time, F.lit(self.quantum))
        if key == "event":
            return self.field(key).cast("string")
        return self.value_of(key, self.field, self.rows.columns)

    def own_keys(self) -> list[Column]:
        return [self.own_key(key).alias(key) for key in self.keys]

    def weights(self) -> dict[str, Column]:
        count = F.coalesce(self.field("count"), F.lit(1))
        defaults = {"count": count, "period": count, "lost": F.lit(0)}
        if "unsampled" in self.rows.columns:
            defaults["unsampled"] = F.lit(0)
        return {it: F.coalesce(self.field(it), defaults[it]).cast("long") for it in defaults}

    def units(self) -> dict[str | None, str]:
        """The unit of each event that has one. Other text in the column `unit` is no unit."""
        unit = F.lower(F.col("unit").cast("string"))
        pairs = self.rows.where(unit.isin(UNITS)).select(self.own_key("event"), unit).distinct()
        units: dict[str | None, str] = {}
        for event, name in pairs.collect():
            if units.setdefault(event, name) != name:
                raise Failure(
                    f"some periods of {event or 'the input'} are in nanoseconds and some in bytes; "
                    "give the two different names in the column `event`"
                )
        return units

    def own_rows(self, *more: Column) -> DataFrame:
        weights = self.weights()
        negative = F.least(weights["period"], F.lit(0)).alias("_negative")
        named = [weight.alias(name) for name, weight in weights.items()]
        return self.rows.select(*self.own_keys(), *named, negative, *more)

    def children_rows(self) -> DataFrame:
        """A row for each sample and distinct key in its stack, so that recursion counts once."""

        def keys_at(frame: Column, depth: Column) -> Column:
            def value(key: str) -> Column:
                if key not in OF_FRAMES:
                    return self.own_key(key)
                if key == "caller":
                    return self.caller(F.slice("stack", depth + 1, F.size("stack")))
                return self.value_of(key, self.fields_of(frame), self.frame_fields)

            return F.struct(*(value(key).alias(key) for key in self.keys))

        # The leaf's keys are the sample's own, which has some that frames lack.
        outer = F.filter(F.transform("stack", keys_at), lambda _, depth: depth > 0)
        leaf = F.array(F.struct(*self.own_keys()))
        every = F.array_distinct(F.coalesce(F.concat(leaf, outer), leaf))
        weights = [self.weights()[it].alias(f"children_{it}") for it in ("count", "period")]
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
    sums = [name for name in rows.columns if MEASURE.fullmatch(name) or name == "_negative"]
    groups = [column(name) for name in rows.columns if name not in sums]
    report = rows.groupBy(*groups).agg(*(F.coalesce(F.sum(it), F.lit(0)).alias(it) for it in sums))
    report = report.where(reduce(Column.__or__, (F.col(name) != 0 for name in sums)))

    # Shares are of the periods without their signs.
    total = F.sum(F.col("period") - 2 * F.col("_negative")).over(Window.partitionBy("event"))
    prefixes = ["children_", ""] if children else [""]
    for prefix in prefixes:
        share = F.when(total == 0, 0.0).otherwise(100.0 * F.col(f"{prefix}period") / total)
        report = report.withColumn(f"{prefix}overhead", share)
    report = report.drop("_negative")
    if profile.origin is not None:
        report = report.withColumn("started", F.timestamp_micros(F.lit(profile.origin)))
    last = [name for name in ["unsampled"] if name in report.columns]
    report = report.select(*(column(name) for name in report.columns if name not in last), *last)
    if "unit" in {*profile.rows.columns} - {*profile.keys}:
        unit = F.lit(None).cast("string")
        for event, name in profile.units().items():
            unit = F.when(F.col("event").eqNullSafe(F.lit(event)), name).otherwise(unit)
        report = report.withColumn("unit", unit)
    heaviest = [F.desc(f"{prefix}period") for prefix in prefixes]
    return report.orderBy("event", *heaviest, *(column(it).asc_nulls_last() for it in profile.keys))


def pairs_in(path: str) -> list[tuple[str, str | None]]:
    """What the parts of a path such as `eu/host=web1` say, in order."""
    pairs = (part.partition("=") for part in path.split("/"))
    return [
        (unquote(name), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
        for name, sign, value in pairs
        if name and sign
    ]


def tables_in(spark: SparkSession, path: str) -> dict[str, dict[str, str | None]]:
    """The finished files under the path, each with the keys in the names of its folders below."""
    files = spark.read.load(path, "binaryFile", recursiveFileLookup=True).inputFiles()
    if other := [name for name in files if not name.endswith((".parquet", ".partial"))]:
        raise Failure(f"{other[0]} is no .parquet file; convert it with `psym FILE -o NEW.parquet`")
    tables = {}
    for name in files:
        if name.endswith(".parquet"):
            is_local = name.startswith("file:") and not path.startswith("file:")
            named = len(pairs_in(os.path.abspath(path) if is_local else path))
            # Of two folders with one key, the outer counts.
            tables[name] = dict(reversed(pairs_in(unquote(posixpath.dirname(name)))[named:]))
    if unfinished := len(files) - len(tables):
        print(f"spark_pagg: unfinished files left out: {unfinished}", file=sys.stderr)
    return tables


def read(spark: SparkSession, paths: list[str]) -> DataFrame:
    """The finished files under the paths, with the columns of all of them and of their folders."""
    tables = {name: keys for path in paths for name, keys in tables_in(spark, path).items()}
    if not tables:
        raise Failure(f"there is no finished .parquet file in {', '.join(paths)}")
    rows = spark.read.parquet(
        *paths, mergeSchema=True, pathGlobFilter="*.parquet", recursiveFileLookup=True
    )
    rows = rows.withColumn("_order", F.struct("_metadata.file_path", "_metadata.row_index"))
    if not {"count", "period", "ip", "stack", "time"} & {*rows.columns}:
        raise Failure("the input has no weights; name its columns of sums `count` and `period`")
    # Spark itself takes keys from folders only if all files are equally deep under the same keys.
    names = sorted({name for keys in tables.values() for name in keys})
    if not names:
        return rows
    cells = [(table, [keys.get(name) for name in names]) for table, keys in tables.items()]
    folders = spark.createDataFrame(cells, "_file string, _keys array<string>")
    rows = rows.withColumn("_file", F.input_file_name()).join(F.broadcast(folders), "_file")
    for place, name in enumerate(names):
        own = [column(name).cast("string")] if name in rows.columns else []
        rows = rows.withColumn(name, F.coalesce(*own, F.col("_keys")[place]))
    return rows.drop("_file", "_keys")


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
    keys = [key.strip() for key in flags.keys.split(",") if key.strip()]
    profile = Profile(read(spark, flags.paths), keys, flags.time_quantum, children=flags.children)
    if flags.children or flags.folded:
        profile.require("stack", "--children" if flags.children else "-g")
    if flags.children:
        profile.check_stacks()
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
