"""Cases and evidence, as people and spreadsheets save them."""

import pytest

import overmind
from overmind import InputError, NetworkBuilder
from overmind.models.formats.cases import CaseFile
from tests.samples import GREENHOUSE

MODEL = overmind.load(GREENHOUSE)
CLEAN = "Site,Leaves,Probe\nCafé,wilted,dry\nb,,wet\n"
FINDINGS = [{"Leaves": "wilted", "Probe": "dry"}, {"Probe": "wet"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Leaves seen in May, by site\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("Leaves", "LEAVES").replace("wilted", " Wilted ").replace(",,", ",NA,"),
        CLEAN.replace("\n", ",,\n").replace("dry", '"dry"'),
    ],
)
def test_cases_read_the_same_however_they_were_saved(saved, encoding):
    cases = list(CaseFile(saved.encode(encoding), MODEL))
    assert [(case.evidence, case.error) for case in cases] == [(findings, "") for findings in FINDINGS]
    assert cases[0].cells[0] == "Café"


def test_a_bad_row_gets_its_own_error():
    cases = CaseFile(b"Leaves,Probe\nblue,dry\nfirm,dry,extra\n!=firm,\n", MODEL)
    unknown, long, excluding = cases
    assert "no state 'blue'" in unknown.error
    assert "3 cells" in long.error
    assert excluding.evidence["Leaves"].exclude == ("firm",)


def test_a_state_beats_a_word_for_missing_and_numbers_match_as_spreadsheets_spell_them():
    model = NetworkBuilder().variable("X", ["NA", "1", "0.5"]).table("X", [0.2, 0.3, 0.5]).build()
    assert [case.evidence["X"] for case in CaseFile(b"id;X\na;NA\nb;1.0\nc;0,5\n", model)] == ["NA", "1", "0.5"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a,b\n1,2\n", "header"),
        (b"Probe,probe\n", "Two columns"),
        (b'Probe\n"dry\nwet\n', "line 2"),
        (b"PK\3\4", "workbook"),
    ],
)
def test_unusable_cases(content, words):
    with pytest.raises(InputError, match=words):
        CaseFile(content, MODEL)


@pytest.mark.parametrize(
    "content", ['{"Leaves": "wilted", "Probe": "dry", "Air": null}', "2 6 1 7 0", "1\n2 6 1 7 0\n"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_evidence_files(tmp_path, content, encoding):
    (tmp_path / "evidence").write_text(content, encoding)
    assert overmind.load_evidence(tmp_path / "evidence", MODEL) == FINDINGS[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"Air": "fresh", "Air": "stifling"}', "two states"),
        ("[1]", "JSON object"),
        ("1 9 0", "variable"),
        ("", "empty"),
    ],
)
def test_unusable_evidence(tmp_path, content, words):
    (tmp_path / "evidence").write_text(content)
    with pytest.raises(InputError, match=words):
        overmind.load_evidence(tmp_path / "evidence", MODEL)
