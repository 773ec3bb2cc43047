#!/usr/bin/env python3
import argparse
from pathlib import Path

from lib.words import GREETING

parser = argparse.ArgumentParser()
parser.add_argument("name")
print(GREETING, parser.parse_args().name, Path(__file__).parent.name)
