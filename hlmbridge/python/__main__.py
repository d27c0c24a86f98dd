"""Runs one operation: `python3 -I ARCHIVE MODULE.FUNCTION`, with the request on stdin."""

import sys

from cordon_bridge import protocol

protocol.serve(sys.argv[1])
