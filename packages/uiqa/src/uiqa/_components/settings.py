from uiqa._table import Table


class ComponentSettings(Table, frozen=True):
    pass
