import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from benchmarks import filling
from mcpweir.cli import grants
from mcpweir_core.storage import schema


@pytest.fixture
def weir(deploy, new_database):
    weir = deploy(database=new_database())
    with weir.store() as store:
        filling.fill(store, 100, 1, "https://mcp.example.com/")
    return weir


def test_list_has_each_grant_once_however_many_pages(weir, monkeypatch):
    monkeypatch.setattr(grants, "PAGE_SIZE", 30)
    listed = weir.command("grant", "list", "--format", "json")
    assert len({grant["id"] for grant in listed}) == len(listed) == 100
    theirs = weir.command("grant", "list", "--user", "user-0", "--format", "json")
    assert theirs == [grant for grant in listed if grant["user"] == "user-0"]
    assert weir.command("grant", "list").count("app-") == 100


def test_revoking_everything_leaves_the_table_as_declared(weir):
    assert "100 grants" in weir.command("revoke", "--all")
    assert weir.command("grant", "list", "--format", "json") == []
    with weir.store() as store, store.database.connection() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
