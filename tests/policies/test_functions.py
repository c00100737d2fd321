import contextlib
import logging
import sqlite3

import pytest

from mcpweir_policies.functions.addresses import email_domain, in_domain, links_in, url_host
from mcpweir_policies.functions.paths import in_folder
from mcpweir_policies.functions.sql import DIALECTS, read_only_sql


def short(value):
    return ascii(value)[:60]


def refusal(function, *arguments):
    with pytest.raises(ValueError, match=r"\w") as raised:
        function(*arguments)
    assert raised.value.__context__ is None  # a library's error would quote the input
    assert len(arguments[0]) < 5 or arguments[0] not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("path", "folder", "expected"),
    [
        ("/data", "/data", True),
        ("/data/a/b.txt", "/data/", True),
        ("//data//./a/../b", "/data", True),
        ("/etc/hosts", "/", True),
        ("/data/My R\xe9sum\xe9 (100%25).pdf ", "/data", True),
        ("/data/a\\b", "/data", True),
        ("/Users/Zo\xeb/a", "/Users/Zo\xeb", True),
        ("/data/..a/~b", "/data", True),
        ("/data-private/a", "/data", False),
        ("/data/../etc", "/data", False),
        ("/", "/data", False),
        ("C:\\data\\a.txt", "C:\\data", True),
        ("c:/DATA/a.txt", "C:\\data\\", True),
        ("C:\\..\\data\\console.log", "C:\\data", True),
        ("C:\\Users\\RUNNER~1\\a", "C:\\Users\\RUNNER~1", True),
        ("C:\\data\\..\\Windows", "C:\\data", False),
        ("D:\\data", "C:\\data", False),
    ],
    ids=short,
)
def test_in_folder(path, folder, expected):
    assert in_folder(path, folder) is expected


@pytest.mark.parametrize(
    ("path", "folder"),
    [
        *((path, "/data") for path in ("", "data/a", "~/a", " /data/a", '"/data/a"', "file:///data/a")),
        *((path, "/data") for path in ("/data/a\0", "/data/a\n", "/data/a%00", "/data/\ud800")),
        *((path, "/data") for path in ("/data/%2e%2e/a", "/data/%252e%252e/a", "/d%61ta", "/data/..\\a")),
        *((path, "/data") for path in ("/DATA/a", "/data ", "/data/..'", "/data/.. /a", "/data./a")),
        *((path, "/data") for path in ("/data/\uff0e\uff0e/a", "/da\u200cta", "C:\\data", "\\\\host\\data")),
        *((path, "C:\\data") for path in ("C:data", "/data", "C:\\data.\\a", "C:\\data\\NUL", "C:\\DATA~1")),
        ("C:\\data::$INDEX_ALLOCATION\\a", "C:\\data"),
        ("/cafe\u0301/a", "/caf\xe9"),
        ("/data/a", "data"),
        ("/data/a", "~"),
        ("/data/" + "a" * 4096, "/data"),
        ("/data/%" + "25" * 200, "/data"),
        ("/data/a" + "\u0301\u0316" * 32, "/data"),
    ],
    ids=short,
)
def test_in_folder_refuses_to_guess(path, folder):
    refusal(in_folder, path, folder)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://Example.COM.:8443/a?b#c", "example.com"),
        ("www.example.com/path", "www.example.com"),
        ("example.com:8080/?next=https://other.example", "example.com"),
        ("//example.com", "example.com"),
        ("localhost:3000", "localhost"),
        ("http://intranet/a b", "intranet"),
        ("https://good.example:x@evil.example/", "evil.example"),
        ("https://example.com?@other.example", "example.com"),
        ("https://B\xdcCHER.example", "xn--bcher-kva.example"),
        ("postgresql://u:p@DB.example/app", "db.example"),
        ("http://192.0.2.1:80", "192.0.2.1"),
        ("http://[2001:DB8:0::1]:80/", "2001:db8::1"),
    ],
)
def test_url_host(url, host):
    assert url_host(url) == host


@pytest.mark.parametrize(
    "url",
    [
        *("", "/path", "word1", "tel:911", "https://", "https:///a.example", "https:a.example", "file:///a"),
        *("mailto:a@b.example", "a@b.example", "javascript://a.example/%0Aalert(1)", " https://a.example"),
        *(
            "https://a.example\\@b.example",
            "https://a.exa\tmple",
            "https://a@b@c.example",
            "http://a b.example",
        ),
        *("https://a%2eexample", "https://fa\xdf.example", "https://a..example", "https://a.example:99999"),
        *("https://a.example,b.example", "https://a.example\uff0f.b.example", "https://a\u200b.example"),
        *(
            "http://3221225985",
            "http://0xc0.0.2.1",
            "http://192.0.513",
            "http://192.0.2.01",
            "http://192.0.2.1.",
        ),
        *("http://[::ffff:192.0.2.1]", "http://[::ffff:c000:201]", "http://[fe80::1%25a]", "http://[abc]"),
        "https://" + "a." * 200 + "example",
        "https://a.example/" + "a" * 65536,
    ],
    ids=short,
)
def test_url_host_refuses_to_guess(url):
    refusal(url_host, url)


@pytest.mark.parametrize(
    ("address", "domain"),
    [
        ("Ann.O'Neil+news@Mail.Example.COM", "mail.example.com"),
        ("zo\xeb@b\xfccher.example", "xn--bcher-kva.example"),
        ("root@localhost", "localhost"),
    ],
)
def test_email_domain(address, domain):
    assert email_domain(address) == domain


@pytest.mark.parametrize(
    "address",
    [
        *("", "a", "a@", "@b.example", "a@corp", "a..b@c.example", "a@b.example@c.example", " a@b.example"),
        *("a@b.example,c@d.example", "a@b.example;c", "Ann <a@b.example>", '"a@b.example"@c.example'),
        *("a%b.example@c.example", "b.example!a@c.example", "=?utf-8?q?a=40b?=@c.example", "|a@b.example"),
        *("a@b.example\nBcc: c", "a(b)@c.example", "a@[192.0.2.1]", "a@192.0.2.1", "a@b.example/c"),
        *("-f@b.example", "mailto:a@b.example", "a@b.example?cc=c", "a" * 254 + "@b.example"),
    ],
    ids=short,
)
def test_email_domain_takes_one_plain_address(address):
    refusal(email_domain, address)


@pytest.mark.parametrize(
    ("host", "domain", "expected"),
    [
        ("example.com", "EXAMPLE.com", True),
        ("a.b.Example.com.", "example.com", True),
        ("www.xn--bcher-kva.example", "b\xfccher.example", True),
        ("192.0.2.1", "192.0.2.1", True),
        ("2001:db8::1", "2001:DB8:0::1", True),
        ("badexample.com", "example.com", False),
        ("example.com.evil.example", "example.com", False),
        ("com", "example.com", False),
    ],
)
def test_in_domain(host, domain, expected):
    assert in_domain(host, domain) is expected


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("a.example", ""),
        ("a.example", ".example"),
        ("a.example", "*.example"),
        ("b.example/.a.example", "a.example"),
        ("x@a.example", "a.example"),
        ("a.example:80", "a.example"),
        ("192.0.2.1", "2.1"),
    ],
)
def test_in_domain_takes_only_hosts(host, domain):
    refusal(in_domain, host, domain)


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("Hello, e.g. at 10:30:15 a.m., i.e. 3.14 or 1,000.50 and/or U.S.A. Note: data: none...ok", []),
        (
            "v1.2.3, 2.0.0-rc.1, 1.0.0.dev1, 120.0.6099.109, 3.5GHz, react@18.2.0, 1.x, report.pdf // a[::2]",
            [],
        ),
        ("\u4f60\u597d\u3002\u4e16\u754c\u3002Python <b>bold</b> [a](#top)", []),
        ("See https://a.example/x?y=1. (Or https://a.example/x?y=1!)", ["https://a.example/x?y=1"]),
        (
            "Try www.a-b.com/x, 'b.example' or **c.example:81**.",
            ["www.a-b.com/x", "b.example", "c.example:81"],
        ),
        ("(https://a.example/wiki/A_(b))", ["https://a.example/wiki/A_(b)"]),
        ("https://a.example/docs/README.md", ["https://a.example/docs/README.md"]),
        ("![a](//a.example/b.png) [c](https://d.example 'e')", ["//a.example/b.png", "https://d.example"]),
        ('<a href="https://a.example/b">c</a>', ["https://a.example/b"]),
        ("<https://a.example/b|c.example>", ["https://a.example/b", "c.example"]),
        ("Ask ann.lee@a.example.", ["ann.lee@a.example"]),
        ("<mailto:a@b.example?cc=c@d.example>", ["a@b.example", "c@d.example"]),
        ("At 192.0.2.1:80/a or http://[2001:db8::1]/.", ["192.0.2.1:80/a", "http://[2001:db8::1]/"]),
        ("https://a.example/b,https://c.example", ["https://a.example/b", "https://c.example"]),
        ("https://a.example,https://c.example", ["https://a.example", "https://c.example"]),
        ("\u043f\u0440.\u0440\u0444", ["\u043f\u0440.\u0440\u0444"]),
        *((hidden, ["a.example"]) for hidden in ("a&#46;example", "a\\.example", "a.\u200bexample")),
        *((hidden, ["a.example"]) for hidden in ("a\u3002example", "a\uff0eexample", "a&amp;period;example")),
    ],
    ids=short,
)
def test_links_in(text, links):
    assert links_in(text) == links


def is_allowed(link):
    for host_of in (url_host, email_domain):
        with contextlib.suppress(ValueError):
            return in_domain(host_of(link), "good.example")
    return False


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"https://good.example/a{glue}evil.example"
            for glue in (*",;|)(<\"'*~=?#@\\\u200b\u3002", "](", "//")
        ),
        *(f"https://good.example{glue}@3221225985" for glue in ("", ")", "|", '"', "&#32;", "\xa0", ":80")),
        *(f"{start}evil.example@good.example" for start in ("https://", "www.", "a_www.", "http:")),
        *(f"![a]({url})" for url in ("http:3221225985", "/&#10;/intranet", "app:open", "\\\\intranet")),
        *(f'<img src="{url}">' for url in ("//good.example @intranet", "/\n/intranet", "//good.example\n.x")),
        "https://good.example/www.evil.example",
        "https://good.example/ahttps://evil.example",
        "https://good.example/?to=https%3A%2F%2Fevil%2Eexample",
        "evil.example-https://good.example",
        "good.example\u200b.evil.example",
        "\u2603good.example",
        "a@good.example,b@evil.example",
        "mailto:a@good.example?bcc=b%40evil.example",
        "\uff45\uff56\uff49\uff4c.\uff43\uff4f\uff4d",
        "javascript:alert(1)",
        'https://good.example"a.b-http:good.example@3221225985',
        "evil.example.pdf",
    ],
    ids=short,
)
def test_no_link_hides_from_an_allowlist(text):
    assert not all(map(is_allowed, links_in(text)))


@pytest.mark.parametrize(
    "text", ["a" * (4 * 1024 * 1024 + 1), " ".join(f"h{n}.example" for n in range(10_001))], ids=short
)
def test_links_in_names_its_limit(text):
    assert "limited to" in refusal(links_in, text)


PORTABLE_READS = [
    "SELECT 1;",
    "select count(*), round(avg(a), 2) from t where b like 'x%' and a in (1) group by b having max(a) > 1.5",
    "-- it's a note\nSELECT a /* drop; */ FROM t; -- done\r\n",
    "SELECT a --a note\nFROM t",
    "SELECT 'it''s; DELETE', '\\d+', \"b\", replace(b, 'a', 'b') FROM t",
    "SELECT a FROM t UNION ALL SELECT 2 EXCEPT SELECT 3 ORDER BY 1 LIMIT 5 OFFSET 1",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i FROM n",
    "SELECT sum(a) FILTER (WHERE a > 0) OVER (PARTITION BY b ORDER BY a ROWS 1 PRECEDING) FROM t",
    "SELECT CASE WHEN EXISTS (SELECT 1) THEN CAST(a AS decimal(9)) END FROM t JOIN (SELECT 1 a) u USING (a)",
    "SELECT j -> 'a' ->> 'b' FROM t",
]
PORTABLE_REFUSALS = [
    *(
        "",
        ";",
        "-- a",
        "1",
        "SELECT",
        "SELECT (",
        "SELECT 'a",
        "SELECT 1 /* a",
        "SELECT 1 FROM",
        "SELECT 1\0",
    ),
    *("DELETE FROM t", "DROP TABLE t", "PRAGMA user_version = 1", "EXPLAIN ANALYZE SELECT 1", "SHOW TABLES"),
    *("SELECT 1; SELECT 2", "SELECT 1; ELSE DROP TABLE t", "SELECT 1 SELECT 2", "SELECT 1 COMMIT WORK"),
    "WITH d AS (DELETE FROM t RETURNING a) SELECT * FROM d",
    "WITH d AS (SELECT 1) UPDATE t SET a = 1",
    *("SELECT * INTO u FROM t", "SELECT 1 INTO OUTFILE 'a'", "SELECT 1into u", "SELECT @a := 1"),
    *(f"SELECT * FROM t {lock}" for lock in ("FOR UPDATE", "FOR KEY SHARE", "LOCK IN SHARE MODE")),
    *("SELECT NEXT VALUE FOR s", "SELECT s.nextval", "SELECT * FROM 'pragma_optimize'"),
    *(f"SELECT 1 /*{mark} , 2 */" for mark in ("!", "!50000", "M!", "+", " /* */")),
    "SELECT 1 -- a\r, 2",
    *(f"SELECT {name}('a')" for name in ("pg_sleep", "set_config", "nextval", "lo_import", "pg_read_file")),
    *(
        f"SELECT {name}('a')"
        for name in ("load_file", "load_extension", "mine", "my.lower", '"lower"', "filter")
    ),
    *(f"SELECT * FROM {name}('a') AS x(b)" for name in ("dblink", "read_csv", "read_parquet")),
    *("SELECT sleep/**/(1)", "SELECT DISTINCT ON (a) mine(a) FROM t", "SELECT ran\u212a() OVER ()"),
    "SELECT " + "(" * 500 + "1" + ")" * 500,
]


@pytest.mark.parametrize("dialect", ["", "postgres", "mysql", "sqlite"])
@pytest.mark.parametrize("query", PORTABLE_READS, ids=short)
def test_everyday_queries_are_read_only(query, dialect):
    assert read_only_sql(query, dialect)


@pytest.mark.parametrize("query", PORTABLE_READS, ids=short)
def test_sqlite_agrees_that_they_only_read(query):
    reads = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a, b, j)")
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in reads else sqlite3.SQLITE_DENY
        )
        database.execute(query).fetchall()


@pytest.mark.parametrize("query", PORTABLE_REFUSALS, ids=short)
def test_no_dialect_takes_these_for_reads(query):
    assert [dialect for dialect in ("", *DIALECTS) if read_only_sql(query, dialect)] == []


DIALECT_VERDICTS = [
    ("", "SELECT j #>> '{a,b}', j @> '{}', a::numeric(9,2), b ILIKE ANY (ARRAY['a'])\nFROM t", True),
    ("", "SELECT date_trunc('day', now() - INTERVAL '7 days'), extract(year FROM now())", True),
    ("", "SELECT `a`, date_format(b, '%Y') FROM `t` LIMIT 1, 2", True),
    ("", "SELECT t.a, e.value FROM t, json_each(t.j) e WHERE t.a = ?", True),
    ("", "SELECT 'a\\', 1 -- '", False),
    ("", "SELECT 1 --sleep(1)", False),
    ("", "SELECT 1 # pg_sleep(1)", False),
    ("", "SELECT sleep # abs\n(1)", False),
    ("", "SELECT $$a$$", False),
    ("", "SELECT a['];DELETE FROM t;--'] FROM t", False),
    ("", "SELECT :abs(');DELETE/**/FROM/**/t;--')", False),
    ("postgres", "SELECT $a$ '; $a$, pg_catalog.lower(b) FROM public.t WHERE a = $1", True),
    ("postgres", "SELECT g.n, t.a FROM t, generate_series(1, 3) g(n)", True),
    ("postgres", "SELECT u.x, u.i FROM unnest(ARRAY[1]) WITH ORDINALITY AS u(x, i)", True),
    ("postgres", "SELECT t.a, unnest(ARRAY[1]), (jsonb_each(t.j)).key FROM t", True),
    ("postgres", "SELECT E'a\\'', 1 -- '", False),
    ("postgres", 'SELECT U&"a"', False),
    ("postgres", "SELECT 1 OPERATOR(my.+) 2", False),
    ("postgres", "SELECT (0).pg_sleep", False),
    ("postgres", "SELECT g.pg_sleep FROM abs(0) g", False),
    ("postgres", "SELECT abs.pg_sleep FROM abs(0)", False),
    ("postgres", 'SELECT g.pg_sleep FROM unnest(ARRAY[0]) g("PG_SLEEP")', False),
    ("postgres", "SELECT unnest.pg_sleep FROM t, LATERAL unnest(ARRAY[0])", False),
    ("mysql", "SELECT `a b`, group_concat(b SEPARATOR ',') FROM t # it's a note", True),
    ("mysql", 'SELECT "a\\"", 1 -- "', False),
    ("sqlite", "SELECT [a b] FROM pragma_table_info('t') WHERE name LIKE 'a' ESCAPE '\\'", True),
    ("sqlite", "SELECT [load_extension]('a')", False),
    ("tsql", "SELECT TOP (5) [a], getdate() FROM dbo.t WITH (NOLOCK)", True),
    *(("tsql", f"SELECT 1 {rest}", False) for rest in ("SHUTDOWN", "COMMIT", "EXEC('a')", "\nGO")),
    ("tsql", "SELECT @a = 1", False),
    ("tsql", "SELECT a FROM t WITH (UPDLOCK)", False),
    ("duckdb", "SELECT * EXCLUDE (a), {'b': 1} FROM main.t QUALIFY rank() OVER () = 1", True),
    *(("duckdb", f"SELECT * FROM {file}", False) for file in ("'a.csv'", '"/a"', "a.parquet")),
    ("snowflake", "SELECT j:a::string, iff(a, 1, 2) FROM t // note", True),
    ("snowflake", "SELECT * FROM @stage", False),
    ("bigquery", "SELECT countif(a) FROM `p-1.d.t`, UNNEST(b) AS c", True),
    ("bigquery", "SELECT '''a'''", False),
    ("", "VALUES (1), (2)", True),
    ("", "SELECT " + "struct(" * 24 + "1" + ")" * 24, False),
    ("snowflake", "SELECT " + "zeroifnull(" * 24 + "1" + ")" * 24, True),
]


@pytest.mark.parametrize(("dialect", "query", "expected"), DIALECT_VERDICTS, ids=short)
def test_dialects(dialect, query, expected):
    assert read_only_sql(query, dialect) is expected


@pytest.mark.parametrize(
    ("query", "dialect", "message"),
    [
        ("SELECT 1", "oracle", "unknown SQL dialect"),
        ("SELECT 1" + " " * 16384, "", "16 KiB"),
        ("SELECT '" + "\xe9" * 8192 + "'", "", "16 KiB"),
    ],
    ids=short,
)
def test_read_only_sql_raises(query, dialect, message):
    assert message in refusal(read_only_sql, query, dialect)


@pytest.mark.parametrize(
    "query", ["WITH a AS (SELECT 1) SHOW secret", "SELECT json_extract(j, '$[secret')", "SELECT ARRAY[1][1]"]
)
def test_no_query_reaches_a_log(query, caplog):
    with caplog.at_level(logging.DEBUG):
        for dialect in DIALECTS:
            read_only_sql(query, dialect)
        logging.getLogger("sqlglot").warning("from another user of sqlglot")
    assert caplog.messages == ["from another user of sqlglot"]
