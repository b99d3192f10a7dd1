"""Users' names as identifiers that C, C++ and their standard headers leave free."""

from __future__ import annotations

import re

# Keywords, and the macros that compilers and the C and POSIX headers define in lower case.
_WORDS = frozenset(
    """alignas alignof and and_eq asm assert auto basename bitand bitor bool break case catch char
    class compl complex concept const consteval constexpr constinit const_cast continue
    contract_assert co_await co_return co_yield decltype default delete do double dynamic_cast else
    enum errno explicit export extern false float for friend goto i386 if imaginary inline int linux
    long math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast stderr stdin stdout struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned
    using virtual void volatile while xor xor_eq EOF I INFINITY NAN NULL""".split()  # noqa: SIM905
)

# Release 0.1.0 exports these with an underscore after them, so its callers link to those names.
RESERVED = """add_levels ask_job await_round await_workers call_from_c cap_name error_text
    esque_destroy esque_end_workers esque_free_all esque_free_idle esque_free_large
    esque_large_block esque_leave esque_now esque_out_of_memory esque_run esque_scratch
    esque_share esque_shut_down esque_thread_count float_form flush_output job_message
    keep_error last_error limit_file most_idle multiply_and_pause multiply_part
    new_block new_context no_output old_period_file old_quota_file on_stack
    out_of_memory placed_form plain_form pool_lock pool_process pool_signal
    prefer_huge_pages prepare_stack quota_cpus read_numbers report_error report_form
    signed_form spare_contexts stack_overflow take_chunks take_pool trim_stack
    two_numbers unsigned_form unsigned_nan usable_cpus worker_count""".split()  # noqa: SIM905

# What ISO C declares with an underscore in its name, as every exported function has.
_DECLARED = re.compile(
    r"""\w+_t | [A-Z\d_]+_(MAX|MIN|C|H)
    | aligned_alloc | (at_)?quick_exit | free_(aligned_)?sized | memset_explicit | jmp_buf | va_list
    | (gm|local)time_r | timespec_get(res)? | f(max|min)imum_(mag|num|mag_num)[fl]?
    | call_once | once_flag | tss_(create|delete|get|set)
    | cnd_(broadcast|destroy|init|signal|(timed)?wait)
    | mtx_(destroy|init|plain|recursive|timed|(timed|try|un)?lock)
    | thrd_(busy|create|current|detach|equal|error|exit|join|nomem|sleep|success|timedout|yield)
    | memory_order(_(acq_rel|acquire|consume|relaxed|release|seq_cst))?
    | atomic_(bool|[su]?char|u?(short|int|l?long)|(signal|thread)_fence
        |flag(_(clear|test_and_set)(_explicit)?)?)""",
    re.VERBOSE,
)

# Systems define thousands of macros, each its own. They are capitals, but for a suffix such as
# `M_PIf`'s, or begin with a prefix that a standard keeps for them.
_LIKE_A_MACRO = re.compile(
    r"""[A-Z][A-Z\d_](?!.*[a-z]{2})\w*(?<!_) | (SYS|L|P|[AP]F)_\w*[^\W_]
    | (atomic|ckd|d|h|if[acr]|pthread|s6|sa|sched|si|sigev|st|stdc|va)_[a-z\d_]*[a-z\d]
    | (is|to)[a-z]+_l | (no|optional|required)_argument | assert_perror | kill_dependency""",
    re.VERBOSE,
)


def may_be_macro(name: str) -> bool:
    return bool(_LIKE_A_MACRO.fullmatch(name))


def identifier(text: str) -> str:
    name = re.sub(r"[^\w]", "_", text)
    name = re.sub(r"[^\x00-\x7f]", lambda found: f"u{ord(found[0]):04X}", name)
    return name if re.match(r"[A-Za-z]", name) else f"esq_{name.lstrip('_')}"


class Names:
    """Distinct identifiers."""

    def __init__(self, *taken: str) -> None:
        self._taken = {*_WORDS, *taken}

    def new(self, wanted: str) -> str:
        name = identifier(wanted)
        while name in self._taken or _DECLARED.fullmatch(name):
            name += "_"
        self._taken.add(name)
        return name

    def never_a_macro(self, wanted: str) -> str:
        return self.new(wanted + "_" * may_be_macro(identifier(wanted)))
