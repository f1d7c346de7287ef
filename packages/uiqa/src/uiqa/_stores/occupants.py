"""Recognising the files in a home that cannot be copied or replaced while their program runs."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

_SERVER_MARKS = frozenset({"PG_VERSION", "WiredTiger", "aria_log_control", "ibdata1"})
SERVER_LOCKS = ".s.PGSQL.*"

# What a Chromium keeps in its profile. Electron gives the app that same folder for its own files.
_CHROMIUM = (
    *("Cache", "Code Cache", "Cookies*", "Crashpad", "DIPS*", "Dawn*Cache", "DevToolsActivePort"),
    *("Favicons*", "File System", "GPUCache", "History*", "IndexedDB", "Local State"),
    *("Local Storage", "Network", "Network Persistent State", "Preferences", "QuotaManager*"),
    *("Service Worker", "Session Storage", "Shared Dictionary", "SharedStorage*", "Singleton*"),
    *("TransportSecurity", "Trust Tokens*", "Visited Links", "WebStorage", "blob_storage"),
)
_TOOLKITS = (
    *("CacheStorage", "QtWebEngine", "WebKitCache", "fontconfig", "gstreamer-1.0"),
    *("hsts-storage.sqlite*", "mesa_shader_cache*", "qtpipelinecache*", "qtshadercache*"),
)
# WebKit's folders have names that an app might use too, so each is known by something inside it.
_WEBKIT = {
    "databases": "indexeddb",
    "deviceidhashsalts": "1",
    "itp": "observations.db",
    "localstorage": "*.localstorage",
    "mediakeys": "v1",
    "serviceworkers": "ServiceWorkerRegistrations*",
    "storage": "salt",
}


def is_server_folder(names: Collection[str]) -> bool:
    """Whether a folder with these entries is the data of PostgreSQL, MySQL, MariaDB or MongoDB."""
    return not _SERVER_MARKS.isdisjoint(names)


def of_web_view(folder: Path, names: Collection[str]) -> set[str]:
    """Those of a folder's entries in which a window's web view or its toolkit keeps its data."""
    patterns = (*_TOOLKITS, *(_CHROMIUM if "Local Storage" in names else ()))
    starts = tuple(pattern.partition("*")[0] for pattern in patterns)
    return {
        name
        for name in names
        if (name.startswith(starts) and any(fnmatchcase(name, each) for each in patterns))
        or (name in _WEBKIT and any((folder / name).glob(_WEBKIT[name])))
    }
