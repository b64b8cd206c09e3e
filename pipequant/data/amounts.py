"""Numbers that are written with a unit, a currency or a limit: `70 kg`, `EUR 4,50`, `<8`."""

import polars as pl

from pipequant.table import cells

AMOUNT = (
    r"^(?<open>\()?[~≈']?(?<bound>[<>≤≥]=?)? ?(?<sign>[-−])?"
    r"(?:(?<before>[A-Z]{0,2}\p{Sc}|%) ?|(?<word>\p{L}{1,4})\.? )?"
    r"(?<number>[-+−]?[.,]?\d(?:[\d.,'’ ]*\d)?(?:[eE][-+]?\d+)?)(?:(?<plus>\+)|(?<minus>-))?"
    r"(?<after> ?[\p{L}\p{Sc}%‰°/][\p{L}\p{Sc}%°/. ]{0,19}| [\p{L}/]{0,9}m[23]|[ck]?m[23])?(?<close>\))?$"
)
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"
_LAKHS = r"^\d\d?(,\d\d)+,\d{3}(\.\d+)?$"


def read(written: pl.Series, decimal: str) -> pl.DataFrame:
    """Each cell's `value` and `unit`, and its `side`: -1 for "<8", 1 for ">8" or "8+", else 0."""
    number, bound, opened = pl.col("number"), pl.col("bound"), pl.col("open").is_not_null()
    unit = pl.concat_str("before", "word", "after", ignore_nulls=True).str.replace_all(r"[ .]", "")
    parts = _parts(written).with_columns(
        pl.when(number.str.contains(_LAKHS))
        .then(number.str.replace_all(",", ""))
        .when(number.str.contains(_GROUPED_BY_POINTS) & (unit != "") & (decimal == ","))
        .then(number.str.replace_all(".", "", literal=True))
        .otherwise(number)
    )
    is_negative = pl.coalesce("sign", "minus", "open").is_not_null()  # accounts put a loss in brackets
    amount = pl.lit(cells.numbers(parts["number"].fill_null(written), decimal))
    return parts.select(
        value=pl.when(opened == pl.col("close").is_not_null()).then(amount * (1 - 2 * is_negative)),
        unit=unit.str.replace(r"^(\p{L}{3,})s$", "$1"),
        side=pl.when(bound.str.contains("[<≤]")).then(-1).otherwise(pl.coalesce(bound, "plus").is_not_null()),
    )


def decimal_mark(written: pl.Series, otherwise: str) -> str:
    """The mark that some cell proves to be the decimal one. It settles `1,234` in new rows too."""
    numbers = _parts(written)["number"].drop_nulls()
    for mark in ".,":
        if numbers.str.contains(rf"(\d[{mark}](\d\d?|\d{{4,}})|^-?(0|\d{{4,}})[{mark}]\d+)$").any():
            return mark
    # Whoever writes 12.500 with three decimals does not write 850 with none.
    has_hundreds = numbers.str.contains(r"^[1-9]\d\d$").any()
    is_grouped = numbers.str.contains(r"\.\d{3}\.").any() or (
        numbers.str.contains(r"\.\d\d0$").any() and has_hundreds
    )
    return "," if is_grouped else otherwise


def are_numbered_names(written: pl.Series) -> bool:
    """Whether a word stands before numbers that are handed out, as in `Ward 7`, and not measured."""
    numbers = _parts(written).drop_nulls("word")["number"]
    if 2 * len(numbers) <= len(written) or not numbers.str.contains(r"^\d{1,15}$").all():
        return False
    whole = numbers.cast(pl.Int64, strict=False).drop_nulls().to_numpy()
    return (
        numbers.str.contains(r"^0\d").any() or len(whole) <= 20 or 2 * len(whole) > whole.max() - whole.min()
    )


def _parts(written: pl.Series) -> pl.DataFrame:
    return written.str.extract_groups(AMOUNT).struct.unnest()
