"""The typing rule of each kind of expression but a call. `dispatch` has the table of them."""
