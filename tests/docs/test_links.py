import re

from tests.docs.pages import PAGES, prose_of


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, file, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page))
    ]
    assert links
    broken = [
        f"{page.name}: {file}#{anchor}"
        for page, file, anchor in links
        if not (target := page.parent / (file or page.name)).exists()
        or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []
