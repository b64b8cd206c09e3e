"""The retrieval walk-through's code, run on a corner of the Cranfield collection."""

import json
from pathlib import Path

from material import needs

import pipequant as pq

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "retrieval"


def test_every_configuration_finds_relevant_abstracts(shared, tmp_path):
    needs("sentence_transformers", "bm25s", "Stemmer")
    for name in ("retrieval.py", "retrieval.toml"):
        (tmp_path / name).write_text((GUIDE / name).read_text().replace("depth = [10]", "depth = [2]"))
    source, folder = shared / "retrieval" / "cranfield", tmp_path / "corner"
    (folder / "qrels").mkdir(parents=True)
    header, *judged = (source / "qrels" / "test.tsv").read_text().splitlines()
    judged = [line for query in "13" for line in [each for each in judged if each.split()[0] == query][:3]]
    wanted = {each.split()[1] for each in judged} | set(map(str, range(1000, 1008)))
    corpus = [
        each
        for each in (source / "corpus.jsonl").read_text().splitlines()
        if json.loads(each)["_id"] in wanted
    ]
    (folder / "qrels" / "test.tsv").write_text("\n".join([header, *judged]))
    (folder / "corpus.jsonl").write_text("\n".join(corpus))
    (folder / "queries.jsonl").write_text((source / "queries.jsonl").read_text())
    rows = pq.grid(tmp_path / "retrieval.toml", folder, jobs=1).frame()
    assert (len(rows), set(rows["fold_name"]), rows["failure"].count()) == (48 * 2, {"1", "3"}, 0)
    assert rows.filter(chunking="whole")["ndcg"].mean() > 0.7
