"""The tables. Each change here needs a revision in `migrations/versions`."""

from sqlalchemy import BigInteger, Double, ForeignKey, MetaData, UniqueConstraint, select
from sqlalchemy.orm import DeclarativeBase, Mapped, column_property, mapped_column, relationship

from jukebox.columns import LONGEST_NAME, LONGEST_PATH, LONGEST_TAG, Exact, Picture

# What an INTEGER column holds on PostgreSQL. SQLite takes more, so it would not complain.
MAX_INTEGER = 2**31 - 1


class Base(DeclarativeBase):
    type_annotation_map = {str: Exact(LONGEST_NAME)}  # noqa: RUF012
    # A later revision can only alter a constraint whose name is the same on every engine.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )


class Cover(Base):
    """The picture of one artist's album."""

    __tablename__ = "covers"
    __table_args__ = (UniqueConstraint("artist", "album"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    artist: Mapped[str] = mapped_column(Exact(LONGEST_TAG))
    album: Mapped[str] = mapped_column(Exact(LONGEST_TAG))
    media_type: Mapped[str]
    image: Mapped[bytes] = mapped_column(Picture)


class Track(Base):
    """One audio file. Everyone who can sign in shares the tracks."""

    __tablename__ = "tracks"

    id: Mapped[int] = mapped_column(primary_key=True)
    # It is relative, so the music folder can move.
    path: Mapped[str] = mapped_column(Exact(LONGEST_PATH), unique=True)
    size: Mapped[int] = mapped_column(BigInteger)
    mtime_ns: Mapped[int] = mapped_column(BigInteger)
    title: Mapped[str] = mapped_column(Exact(LONGEST_TAG))
    artist: Mapped[str | None] = mapped_column(Exact(LONGEST_TAG))
    album: Mapped[str | None] = mapped_column(Exact(LONGEST_TAG))
    disc: Mapped[int | None]
    number: Mapped[int | None]
    seconds: Mapped[float] = mapped_column(Double)
    cover_id: Mapped[int | None] = column_property(
        select(Cover.id).where(Cover.artist == artist, Cover.album == album).scalar_subquery()
    )


class Playlist(Base):
    """A list of tracks that one user of one tenant keeps."""

    __tablename__ = "playlists"
    __table_args__ = (UniqueConstraint("tenant", "owner", "name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str]  # Empty for no tenant: NULLs would slip past the unique constraint.
    owner: Mapped[str]
    name: Mapped[str]
    entries: Mapped[list["Entry"]] = relationship(
        order_by="Entry.id", lazy="selectin", cascade="all, delete-orphan"
    )


class Entry(Base):
    """One place in a playlist. A track can have several, and loses them with its file."""

    __tablename__ = "entries"

    id: Mapped[int] = mapped_column(primary_key=True)
    playlist_id: Mapped[int] = mapped_column(
        ForeignKey("playlists.id", ondelete="CASCADE"), index=True
    )
    track_id: Mapped[int] = mapped_column(ForeignKey("tracks.id", ondelete="CASCADE"), index=True)
    track: Mapped[Track] = relationship(lazy="joined")
