import io
import re
import zipfile

import docx

from stepwell.memory.documents.reading import read

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)
WAV = b"RIFF\x24\x00\x00\x00WAVEfmt " + bytes(64)


def pdf(*pages, password=None):
    """A page of None is a picture."""
    from fpdf import FPDF

    document = FPDF()
    document.set_font("helvetica")
    if password is not None:
        document.set_encryption(owner_password="owner", user_password=password)
    for text in pages:
        document.add_page()
        document.image(io.BytesIO(PNG)) if text is None else document.cell(text=text)
    return bytes(document.output())


def word_of(elements):
    """A DOCX whose body begins with these elements."""
    blank, file = io.BytesIO(), io.BytesIO()
    docx.Document().save(blank)
    with zipfile.ZipFile(blank) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<w:body>", b"<w:body>" + elements))
    return file.getvalue()


def text_of(name, data, media_type=None):
    return "\n\n".join(section.text for section in read(name, data, media_type))


def repacked(data, change):
    """An Office file in which `change(name, content)` has rewritten every part."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return file.getvalue()


def strict(data):
    """The same Office file with the namespaces of Strict Open XML."""
    pattern = rb"http://schemas.openxmlformats.org/(\w+ml|officeDocument)/2006/"
    return repacked(data, lambda _, xml: re.sub(pattern, rb"http://purl.oclc.org/ooxml/\1/", xml))
