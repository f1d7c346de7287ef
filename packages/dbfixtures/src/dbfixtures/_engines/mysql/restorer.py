"""Restoring a database in place, by the quickest way that can be proved right.

There are two ways. If the server is watched, and only statements on rows have run, the rows that
the log names are copied back from the template. Otherwise the definitions and every table are
compared with the template's, and those that differ are made again or refilled.

The app may write during either. So the first way checks that only it has written meanwhile, and
the second compares again until it finds nothing.
"""

import re
import time
from collections import Counter
from collections.abc import Collection
from typing import Protocol

from dbfixtures._engines.handle import CannotRestoreError, unfaithful
from dbfixtures._engines.mysql.contents import catalog as catalogs
from dbfixtures._engines.mysql.contents import rows
from dbfixtures._engines.mysql.contents.catalog import Table
from dbfixtures._engines.mysql.contents.shaping import Shaper
from dbfixtures._engines.mysql.contents.template import Template
from dbfixtures._engines.mysql.log import keys
from dbfixtures._engines.mysql.log.witness import OF_SESSIONS, Counts, Testimony, Witness, moved
from dbfixtures._engines.mysql.log.written import Cascades, Written
from dbfixtures._engines.mysql.session import Session, quoted
from dbfixtures._engines.mysql.sessions import Sessions
from dbfixtures._run import clock, harness
from dbfixtures._run.harness import log

OF_STATISTICS = {"analyze", "optimize", "repair"}
_GRACE = 0.025
"""An app that has just answered a request often ends its transaction a moment later."""
_KEEP_COMING_FOR = 1.0
_COMPARISONS = 4
_CREATES_A_TABLE = re.compile(rb"\bCREATE\s+TABLE\b", re.IGNORECASE)


class Surroundings(Protocol):
    """The rest of the server."""

    @property
    def is_private(self) -> bool: ...

    def check(self, ran: Counter[str], testimony: Testimony, counted: Counts) -> None:
        """Raise CannotRestoreError if restoring the database would not be enough."""

    def put_back_estimates(self, drifted: list[Table], altered: list[Table]) -> None:
        """Give the golden's estimates to tables whose count has drifted, or that had DDL."""


class Restorer:
    """Call `make` or `wake` first."""

    def __init__(
        self, session: Session, name: str, template: Template, surroundings: Surroundings
    ) -> None:
        self._session = session
        self._name = name
        self._template = template
        self._catalog = catalog = template.catalog
        self._definitions = catalog.definitions
        """As the server spells them in this database."""
        self._surroundings = surroundings
        self._shaper = Shaper(session, name, template)
        self._cascades = Cascades(catalog)
        is_private = surroundings.is_private
        self._witness = Witness(session, None if is_private else [name, template.database])
        self.sessions = Sessions(session, None if is_private else name)
        # A private server's surroundings see any other way to keep a write out of the log.
        self._trusts_log = is_private and not any(
            "sql_log_bin" in each.sql.lower() for each in catalog.code()
        )
        # An event may change or drop itself as it runs, and no counter tells.
        is_scheduling = session.values("SELECT @@event_scheduler") == ["ON"]
        self._has_events = is_scheduling and bool(catalog.of_kind("event"))
        self.is_unsure = False
        """Set if the database may have changed in a way that the server does not tell."""
        self._has_ended_sessions = False

    def make(self) -> None:
        """Fill a database that is missing, or that holds anything at all, and check the result."""
        present = catalogs.read(self._session, self._name)
        self._compare_and_mend(made=self._shaper.reshape(present))
        self._definitions = catalogs.read(self._session, self._name).definitions

    def moved_to(self, name: str, *, is_known: bool) -> "Restorer":
        """Follow the restored tables to another database.

        Until the move, a client may have written to them. If the new name `is_known`, a client may
        have done so since, and may never stop. That is then left to the next restore.
        """
        successor = Restorer(self._session, name, self._template, self._surroundings)
        successor._definitions, successor.is_unsure = self._definitions, is_known
        witness = self._witness
        if is_known or (
            witness.is_watched and witness.read_log(self._name, self._catalog).is_empty
        ):
            successor._shaper.set_counters()
            successor._witness.mark()
        else:
            successor._compare_and_mend(made=set(self._catalog.tables))
        return successor

    def wake(self) -> None:
        """Take over the golden's own database, on a server that has just started.

        The app may have come in before us.
        """
        self._shaper.wake()
        self._witness.go_back_to_the_start()

    def restore(self) -> bool:
        """Return whether all the connections that were open are still good."""
        witness, name, was_unsure = self._witness, self._name, self.is_unsure
        self.is_unsure = True  # If this is interrupted, it stays so.
        self._has_ended_sessions = False
        counts = self._settle()
        ran, testimony = witness.statements_run(), witness.read_log(name, self._catalog)
        counted = moved(witness.marked, counts)
        self._surroundings.check(ran, testimony, counted)
        if self._may_have_temporary_tables(ran, testimony):
            self._end_all_sessions()
        has_statements = any(each.database == name for each in testimony.statements)
        if ran.keys() - OF_SESSIONS or has_statements or was_unsure or self._has_events:
            log.debug("%s is compared with its golden, after %s", name, sorted(ran))
            # ANALYZE can also store histograms, which go only with their table.
            analysed = self._catalog.tables if ran.keys() & OF_STATISTICS else ()
            # A change to what the server does not show exactly would not be seen.
            self._compare_and_mend(made=self._mend_schema(also={*analysed, *self._catalog.exact}))
        elif not (witness.is_watched and self._put_back(testimony, counts, counted)):
            log.debug("%s is compared with its golden, as the log does not tell all", name)
            self._compare_and_mend(made=set())
        if harness.current().reuse == "verify":
            self._verify()
        self.is_unsure = False
        return not (self._has_ended_sessions or ran["kill"])

    def _settle(self) -> Counts:
        """End the sessions that are in the way. Return counts whose transactions have all ended."""
        if not self._witness.is_watched:  # Nothing tells which of them are in a transaction.
            self._end_all_sessions()
            return {}
        deadline = clock.steady() + _GRACE
        while True:
            counts = self._witness.counts()
            overdue = clock.steady() - deadline
            if not (busy := self.sessions.busy()):
                return counts
            if overdue > _KEEP_COMING_FOR and self._has_ended_sessions:
                raise CannotRestoreError("its sessions are never idle")
            if overdue > 0:
                self.sessions.end(busy)
                self._has_ended_sessions = True
            time.sleep(0.0001)

    def _end_all_sessions(self) -> None:
        self._has_ended_sessions |= self.sessions.end_all()

    def _may_have_temporary_tables(self, ran: Counter[str], testimony: Testimony) -> bool:
        """MySQL counts them together with the other tables, but logs only the others."""
        if self._session.is_mariadb:
            return bool(ran["create_temporary_table"])
        logged = sum(bool(_CREATES_A_TABLE.search(each.text)) for each in testimony.statements)
        return ran["create_table"] > logged

    def _put_back(self, testimony: Testimony, counts: Counts, counted: Counts) -> bool:
        """Restore the rows that were written. Return False if that may not have been enough."""
        name, written = self._name, testimony.written
        attempts = {table: n for (database, table), n in counted.items() if database == name}
        if (
            testimony.gap
            or testimony.has_misfits
            or attempts.keys() - self._template.digests.keys()
        ):
            return False
        touched = attempts.keys() | written.keys()
        doubtful = self._cascades.from_elsewhere()
        doubtful |= {each for each in touched if self._is_doubtful(each, attempts, written)}
        if not (touched or doubtful):
            return True
        self._cascades.follow(written, self._session, self._template.source)
        remade = {each for each in written if not self._catalog.tables[each].is_plain}
        ours = self._rewrite({table: each.keys for table, each in written.items()})
        altered = remade | self._shaper.set_counters(touched | remade)
        # A rollback or a cascade leaves InnoDB's count of a table's rows wrong.
        drifted = {
            each for each in attempts if attempts[each] != written.get(each, Written()).logged
        }
        drifted |= {each.child for each in self._catalog.references} & written.keys()
        self._put_back_estimates(self._cascades.descendants(drifted), altered)
        if not self._has_written_alone(counts, ours, remade):
            return False
        return not self._differing(self._cascades.descendants(doubtful) | remade)

    def _has_written_alone(self, before: Counts, ours: dict[str, int], remade: set[str]) -> bool:
        """Set the mark for the next restore, and return whether nobody else has written."""
        witness = self._witness
        expected = before | {
            (self._name, table): before.get((self._name, table), 0) + n for table, n in ours.items()
        }
        if self._trusts_log and not remade:
            # Our own writes are not logged there. Counting again would take a look at every table.
            witness.marked = expected
            return not witness.has_more_in_log()
        witness.mark()
        return not moved(expected, witness.marked).keys() - {(self._name, each) for each in remade}

    def _is_doubtful(
        self, name: str, attempts: dict[str, int], written: dict[str, Written]
    ) -> bool:
        """Return whether the log may lack rows of a table. If none can be told apart, add all."""
        table, logged = self._catalog.tables[name], written.get(name, Written())
        if table.is_plain and self._trusts_log:
            return False
        if not keys.has_usable_key(table):  # In MyISAM, even a failed statement leaves its rows.
            written[name] = Written.anything(table)
            return False
        return logged.keys is None or attempts.get(name) != logged.logged

    def _rewrite(self, plan: dict[str, set[str] | None]) -> dict[str, int]:
        """Copy rows, or whole tables, back. Return how many rows that wrote to each plain table."""
        session, tables, ours = self._session, self._catalog.tables, {}
        if others := [name for name in plan if not tables[name].is_plain]:
            self._shaper.reshape(self._catalog, also=others)
        plain = [name for name in plan if tables[name].is_plain and plan[name] != set()]
        with self._shaper.unnoticed(plain):
            for name in plain:
                if (chosen := plan[name]) is None:
                    ours[name] = self._shaper.refill(tables[name])
                else:
                    condition = keys.among(tables[name].key, chosen)
                    ours[name] = session.change(f"DELETE FROM {quoted(name)} WHERE {condition}")
                    ours[name] += self._template.insert(session, tables[name], condition)
        return ours

    def _mend_schema(self, also: Collection[str]) -> set[str]:
        present = catalogs.read(self._session, self._name)
        if present.definitions == self._definitions and not also:
            return set()
        for title, definition in present.definitions.items():
            if definition == self._definitions.get(title):
                present.definitions[title] = self._catalog.definitions[title]
        made = self._shaper.reshape(present, also)
        if catalogs.read(self._session, self._name).definitions != self._definitions:
            raise CannotRestoreError("its definitions do not come back exactly")
        return made

    def _compare_and_mend(self, *, made: set[str]) -> None:
        """The tables that were just `made` are right, unless the app has written to them since."""
        odd = {each.name for each in self._catalog.with_rows() if not each.has_one_order} - made
        for attempt in range(_COMPARISONS):
            if attempt > 1:  # Somebody is writing.
                self._end_all_sessions()
            self._rewrite(dict.fromkeys(odd))
            self._shaper.set_counters()
            self._put_back_estimates((), self._catalog.tables)
            self._witness.mark()
            if not (odd := self._differing(self._template.digests)):
                return
        raise CannotRestoreError(f"{', '.join(sorted(odd))} cannot be made equal to the golden's")

    def _differing(self, names: Collection[str]) -> set[str]:
        tables = (self._catalog.tables[name] for name in names)
        found = rows.digests(self._session, self._name, tables)
        return {name for name in found if found[name] != self._template.digests[name]}

    def _put_back_estimates(self, drifted: Collection[str], altered: Collection[str]) -> None:
        tables = self._catalog.tables
        self._surroundings.put_back_estimates(
            [tables[name] for name in drifted], [tables[name] for name in altered]
        )

    def _verify(self) -> None:
        present = catalogs.read(self._session, self._name)
        if present.definitions != self._definitions:
            raise unfaithful("its definitions")
        if odd := self._differing(self._template.digests):
            raise unfaithful(f"the rows of {', '.join(sorted(odd))}")
        if present.counters != self._catalog.counters:
            raise unfaithful("its AUTO_INCREMENT counters")
