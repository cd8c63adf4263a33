"""usage: clickhouse_local.py LIBCHDB ARGUMENT...     Runs clickhouse-local from ClickHouse's own library."""

import ctypes
import sys

if __name__ == "__main__":
    arguments = [b"clickhouse", *(argument.encode() for argument in sys.argv[2:])]
    library = ctypes.CDLL(sys.argv[1])
    library.chdb_query_cmdline.restype = ctypes.c_void_p
    library.chdb_result_error.restype = ctypes.c_char_p
    result = library.chdb_query_cmdline(len(arguments), (ctypes.c_char_p * len(arguments))(*arguments))
    sys.exit(library.chdb_result_error(ctypes.c_void_p(result)))
