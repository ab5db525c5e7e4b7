"""The ways in which a server may differ from ours, and still keep the protocol."""

# Each finishes the sentence "This server …".
OF_ALL = {
    "odd-offsets": "puts +, % and # in its offsets",
    "number-offsets": "has offsets that look like numbers, from 0 to above 2^53",
    "charset": "adds a charset to its content types",
    "capitals": "writes Stream-Closed: TRUE",
    "false-flags": "sends Stream-Closed: false while a stream is open",
    "extras": "adds headers and control fields of its own",
}
OF_PAGES = {
    "small-pages": "has small pages, which may end inside a character",
    "small-pieces": "sends its bodies a few bytes at a time",
    "more-cursors": "sends a cursor where it need not",
    "spaced-json": "puts whitespace around its JSON",
}
OF_EVENTS = {
    "crlf": "ends the lines of events with CRLF",
    "cr": "ends the lines of events with CR",
    "bom": "starts an event stream with a byte order mark",
    "comments": "sends comments, inside and between events",
    "no-space": "writes no space after `data:` and `event:`",
    "name-last": "names an event after its data",
    "other-fields": "sends `id` and `retry` fields",
    "other-events": "sends events of another name",
    "many-lines": "spreads JSON and base64 over several `data` lines",
    "bare-values": "sends one JSON message in an event with no array around it",
    "empty-events": "sends data events that hold nothing",
    "several-events": "sends two data events before a control event, as the official one does",
    "short-connections": "ends an event stream after each batch of data",
    "close-apart": "says streamClosed in a control event of its own, with no upToDate",
}
OF_APPENDS = {
    "terse-duplicates": "gives no offset in its answer to a duplicate",
    "close-is-200": "answers 200 to a producer's close",
    "uneven": "takes longer over some requests, so that later ones overtake them",
}
QUIRKS = OF_ALL | OF_PAGES | OF_EVENTS | OF_APPENDS

# Of each pair, a server has at most one.
RIVALS = (("odd-offsets", "number-offsets"), ("crlf", "cr"))
