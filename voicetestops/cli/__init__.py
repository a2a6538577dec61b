"""The command line. It owns signal handlers, report files, exit codes and the garbage collector."""
