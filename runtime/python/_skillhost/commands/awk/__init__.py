"""POSIX `awk`. A program is translated into Python."""
