"""A QtWebEngine app."""

import sys
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtWebEngineWidgets import QWebEngineView
from PySide6.QtWidgets import QApplication

application = QApplication(sys.argv)
view = QWebEngineView()
view.load(QUrl("".join(sys.argv[1:]) or Path(__file__).with_name("window.html").as_uri()))
view.resize(900, 700)
view.show()
application.exec()
