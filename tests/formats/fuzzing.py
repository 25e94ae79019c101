"""What must hold of the reader on any bytes. Run as a program, it is an atheris fuzzer."""

import json
import sys

SEEDS = [
    b'Title\n\n,a,"b\nc",y\r\n0,1,"x,""z\n",u\n\xef\xbb\xbfy,a,b\n1,2\n"1,234",($2),3%\n',
    b"a;b;y\n1,5;1.234,5;u\n1.234;1\xc2\xa0234;v\na;b;y\n-1,5e-3;;\n",
    b'{"a":{"b":[1,-2.5e3,{"c":null}]},"y":"\\u00e9\\ud83d\\ude00\\n"}\n[1]\n{"a":NaN,"A":true},\n',
    b'{"a long key":"1,5","b":[1,""]}\n{"a long key":"\xef\xbc\x91","b":[null,"$2"]}\n{"a long key":1}\n',
    b'[\n {"a": 1},\n {"a": [{"b": "}"}]}\n]\n{\n "a": 2\n}',
    b"% c\n@relation r\n@attribute a real\n@attribute 'b c' {x,'y z'}\n"
    b"@data\n1,'y\\'z' % c\n?,x\n{0 3, 1 x}\n",
]


def check(data):
    """No crash; neither the cut nor a resumption matters; every cell is UTF-8; no record goes uncounted."""
    from streamnb.core.errors import StreamnbError
    from streamnb.formats.framing.messages import MessageReader
    from tests.formats.reading import HINTS, gather, parse, read

    def outcome(cuts):
        try:
            result = read(data, cuts)
        except StreamnbError as error:
            return str(error)
        result.warnings.sort()  # within a batch they come by kind, not by line
        return result

    whole = outcome(())
    assert outcome(range(0, len(data), len(data) % 7 + 1)) == whole
    if not isinstance(whole, str):
        numbers = sorted(whole.positions + [reject.position for reject in whole.rejects])
        assert numbers == list(range(len(numbers)))
        first = next(parse(data, batch_rows=1))
        bookmark = json.loads(json.dumps(first.bookmark))
        assert gather([first, *parse(data[bookmark["offset"] :], bookmark=bookmark)]).rows == whole.rows

    message = gather(MessageReader(HINTS).read([data], [0]))
    assert len(message.rows) + len(message.rejects) == bool(data.removeprefix(b"\xef\xbb\xbf").strip())
    if message.rows:
        assert isinstance(json.loads(data.strip().removesuffix(b",")), dict)


if __name__ == "__main__":
    import atheris
    import numpy as np

    with atheris.instrument_imports(include=["streamnb"]):
        import streamnb.formats.framing.messages  # noqa: F401
    np.seterr(over="ignore")  # hashes wrap round on purpose
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
