"""No table changes. Documents may now name blobs of JSON, so an older version must refuse the database."""

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    pass
