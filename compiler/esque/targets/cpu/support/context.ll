; The types that all run-time support shares.

; A heap block's header, which its payload follows. See `storage.py`.
;   count, payload bytes, leading references, size class, tag
%Header = type { i64, i64, i64, i32, i32 }

; All that one call owns. It is used by one thread at a time, and kept for later calls.
%Context = type {
  i64,          ;  0 steps left until the next check for an interrupt
  ptr,          ;  1 the stack's limit
  i64,          ;  2 blocks allocated
  i64,          ;  3 bytes in use
  i64,          ;  4 the most bytes in use
  i64,          ;  5 the next free address in the current chunk
  i64,          ;  6 the end of that chunk
  ptr,          ;  7 the large blocks in use, chunks included
  i64,          ;  8 bytes in large blocks that are free
  ptr,          ;  9 scratch memory for the matrix product
  ptr,          ; 10 the large stack
  ptr,          ; 11 its true limit, while field 1 holds a nearer one; else null
  ptr,          ; 12 the caller's stack pointer, while the large stack is in use
  ptr,          ; 13 the function that asks whether to stop, or null
  ptr,          ; 14 its state
  i64,          ; 15 when it was last asked, in nanoseconds
  i64,          ; 16 whether anything was printed
  ptr,          ; 17 the place of the error; null for an interrupt
  i64,          ; 18 the length of its message
  [176 x ptr],  ; 19 the free blocks of each size class
  [128 x i64],  ; 20 the jump buffer that errors leave by
  [4096 x i8],  ; 21 the error's message
  i64,          ; 22 the margin that `esque_run` was given
  i64,          ; 23 the size of the large stack
  i64,          ; 24 bytes to keep in free large blocks, beyond the usual 256 MiB
  i1            ; 25 whether leaks are being looked for
}

; The enum nodes that were read from a Python call's arguments: the latest, and their total size.
%Nodes = type { ptr, i64 }
