import io
import zipfile

import openpyxl


def workbook(change=None, **sheets):
    """Return an .xlsx file. A cell is a value, or a value and its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for number, row in enumerate(rows, 1):
            for column, given in enumerate(row, 1):
                value, number_format = given if isinstance(given, tuple) else (given, None)
                cell = sheet.cell(number, column, value)
                cell.number_format = number_format or cell.number_format
    if change:
        change(book)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def edited(data, replacements):
    """Return a workbook with parts of its XML replaced, as another program would have saved it."""
    file, unused = io.BytesIO(), set(replacements)
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace("<v/>", "<v></v>").replace("<v />", "<v></v>")
            for before, after in replacements.items():
                unused -= {before} if before in text else set()
                text = text.replace(before, after)
            new.writestr(name, text)
    assert not unused
    return file.getvalue()
