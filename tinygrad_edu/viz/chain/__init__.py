"""The parts of `explain`.

`replay` goes through backward again, and `symbols` names what it meets. `paths` and `groups` are the two ways
to write the chain rule out, `causes` and `remarks` say what is odd about the result, and `page` lays it out.
"""
