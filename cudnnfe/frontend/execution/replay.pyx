"""The loop that queues a program's steps, without the GIL."""

cimport cudnn_enums as c
cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uintptr_t
from pthread cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock

from ...runtime.devices.handle cimport NativeHandle, open_handle
from ...runtime.gpu.driver cimport failed, is_capturing
from ...runtime.gpu.retention cimport sweep_unless_capturing
from ...runtime.gpu.workspace cimport Loan
from ...runtime.native.library cimport cudnn, failure, state
from .plan cimport ExecutionPlan_v8
from .runnable cimport Runnable
from .signature cimport BY_SCALAR, Argument, Arguments, Signature, zeroed

from typing import Any

from ...model.abi.errors import BadParamError
from ...runtime.gpu import retention
from .launches import Call, Slot, Word

cdef enum:
    WORDS = 18
    # Word and Slot, in C
    LITERAL = 0
    ADDRESS = 1
    HANDLE = 2
    STREAM = 3
    PARAMETERS = 4
    WORKSPACE = -1
    ABSOLUTE = -2

assert [*Word, *Slot] == [LITERAL, ADDRESS, HANDLE, STREAM, PARAMETERS, WORKSPACE, ABSOLUTE]

# A function of up to so many integers and pointers may be called with all of them.
ctypedef int (*Function)(
    uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
    uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
    uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
) noexcept nogil


cdef struct Use:
    Py_ssize_t slot
    uintptr_t offset


cdef struct Step:
    void* plan  # or else a function
    pthread_mutex_t* plan_mutex  # other replays may share the plan
    void* pack  # for the addresses of the last run
    Function function
    int kinds[WORDS]
    uintptr_t words[WORDS]
    Py_ssize_t count  # of the tensors; after them comes the step's own workspace
    Use* uses
    int64_t* uids
    void** addresses
    void** parameters  # a kernel's: where each address lies, or each number


cdef int _repack(Step* step) noexcept nogil:
    cdef void* pack = NULL
    cdef int status = cudnn.cudnnBackendCreateDescriptor(
        c.CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack
    ) or cudnn.cudnnBackendSetAttribute(
        pack, c.CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, c.CUDNN_TYPE_VOID_PTR, step.count,
        step.addresses
    ) or cudnn.cudnnBackendSetAttribute(
        pack, c.CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, c.CUDNN_TYPE_INT64, step.count, step.uids
    ) or cudnn.cudnnBackendSetAttribute(
        pack, c.CUDNN_ATTR_VARIANT_PACK_WORKSPACE, c.CUDNN_TYPE_VOID_PTR, 1,
        step.addresses + step.count
    ) or cudnn.cudnnBackendFinalize(pack)
    if step.pack != NULL:
        cudnn.cudnnBackendDestroyDescriptor(step.pack)
    if status and pack != NULL:
        cudnn.cudnnBackendDestroyDescriptor(pack)
    step.pack = NULL if status else pack
    return status


cdef int _queue(
    Step* step, void* handle, void* stream, Argument* items, void* workspace
) noexcept nogil:
    cdef uintptr_t[WORDS] w
    cdef uintptr_t address
    cdef Py_ssize_t i, slot
    cdef bint moved = step.pack == NULL
    cdef int status
    for i in range(step.count + 1):
        slot, address = step.uses[i].slot, step.uses[i].offset
        if slot == WORKSPACE:
            address += <uintptr_t>workspace
        elif slot != ABSOLUTE and items[slot].form == BY_SCALAR:
            address += <uintptr_t>&items[slot].scalar[0]
        elif slot != ABSOLUTE:
            address += <uintptr_t>items[slot].address
        moved |= step.addresses[i] != <void*>address
        step.addresses[i] = <void*>address
        if step.parameters[i] != &step.addresses[i]:
            step.parameters[i] = <void*>address
    if step.plan != NULL:
        pthread_mutex_lock(step.plan_mutex)
        status = (moved and _repack(step)) or cudnn.cudnnBackendExecute(
            handle, step.plan, step.pack
        )
        pthread_mutex_unlock(step.plan_mutex)
        return status
    for i in range(WORDS):
        if step.kinds[i] == LITERAL:
            w[i] = step.words[i]
        elif step.kinds[i] == ADDRESS:
            w[i] = <uintptr_t>step.addresses[step.words[i]]
        elif step.kinds[i] == PARAMETERS:
            w[i] = <uintptr_t>step.parameters
        else:
            w[i] = <uintptr_t>(handle if step.kinds[i] == HANDLE else stream)
    return step.function(
        w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13],
        w[14], w[15], w[16], w[17],
    )


@cython.no_gc
cdef class Replay(Runnable):
    """Steps over a graph's tensors and one workspace."""

    cdef str _tag
    cdef Step* _steps
    cdef Py_ssize_t _count
    cdef object _launches  # which own the plans, the kernels and the constants
    cdef int _device
    cdef pthread_mutex_t _mutex  # a run rewrites the steps' addresses

    def __dealloc__(self):
        for i in range(self._count):
            if self._steps[i].pack != NULL and self._generation == state.generation + 1:
                cudnn.cudnnBackendDestroyDescriptor(self._steps[i].pack)
            PyMem_Free(self._steps[i].uses)
            PyMem_Free(self._steps[i].uids)
            PyMem_Free(self._steps[i].addresses)
        PyMem_Free(self._steps)

    cdef str _label(self):
        return "the program"

    def getTag(self) -> str:
        """Return the graph's tag."""
        return self._tag

    def __cinit__(
        self, str tag, Signature signature not None, launches: Any, workspace_size: int, device: int
    ):
        """Take the launch of each step. With None, there is no GPU and it cannot run."""
        cdef Step* step
        self._signature, self._launches, self._device = signature, launches, device
        self._workspace_size, self._generation = workspace_size, state.generation + 1
        self._steps = <Step*>zeroed(len(launches or ()), sizeof(Step))
        for launch in launches or ():
            step, self._count = &self._steps[self._count], self._count + 1
            step.count = len(launch.uses) - 1
            step.uses = <Use*>zeroed(step.count + 1, sizeof(Use))
            step.uids = <int64_t*>zeroed(step.count + 1, sizeof(int64_t))
            step.addresses = <void**>zeroed(2 * (step.count + 1), sizeof(void*))
            step.parameters = step.addresses + step.count + 1
            for i, use in enumerate(launch.uses):
                step.uses[i].slot, step.uses[i].offset, step.uids[i], by_value = use
                if not by_value:
                    step.parameters[i] = &step.addresses[i]
            if isinstance(launch.action, ExecutionPlan_v8):
                step.plan = (<ExecutionPlan_v8>launch.action)._desc
                step.plan_mutex = &(<ExecutionPlan_v8>launch.action)._mutex
                self._refusal = self._refusal or (<ExecutionPlan_v8>launch.action)._refusal
                continue
            step.function = <Function><uintptr_t>launch.action.function
            for i, (kind, word) in enumerate(launch.action.words[:WORDS]):
                step.kinds[i], step.words[i] = kind, word
        self._tag, self._ready = tag, True

    def __init__(self, *arguments: Any) -> None:
        pass

    def queue(
        self, handle: Any, list addresses not None, uintptr_t workspace, uintptr_t stream, /
    ) -> None:
        """Queue the steps on a stream, with each slot's address unchecked."""
        cdef NativeHandle native = open_handle(handle, "queue")
        cdef Arguments arguments = Arguments.__new__(Arguments)
        arguments.items = <Argument*>zeroed(len(addresses), sizeof(Argument))
        for slot in range(len(addresses)):
            arguments.items[slot].address = <void*><uintptr_t>addresses[slot]
        cdef int pushed = native.context.enter()
        try:
            self._launch(native, <void*>stream, arguments, <void*>workspace)
        finally:
            native.context.leave(pushed)

    cdef int _launch(
        self, NativeHandle native, void* stream, Arguments arguments, void* workspace
    ) except -1:
        if self._launches is None:
            raise BadParamError("this program was made for a profile: build it with a Handle")
        if native.context.device != self._device:
            raise BadParamError(
                f"the program was built for GPU {self._device}, and the handle is on GPU "
                f"{native.context.device}"
            )
        cdef Loan loan = Loan(workspace, False)
        cdef bint capturing = is_capturing(stream)
        cdef Py_ssize_t done = 0
        cdef int status
        sweep_unless_capturing(stream)
        if capturing:
            retention.retain_on_stream(<uintptr_t>stream, self)
        if self._workspace_size and workspace == NULL:
            native.workspaces.lend(&loan, self._workspace_size, stream, capturing)
        with nogil:
            pthread_mutex_lock(&native.mutex)
            pthread_mutex_lock(&self._mutex)
            status = 0 if stream == native.stream else native.use_stream(stream)
            while done < self._count and not status:
                status = _queue(
                    self._steps + done, native.address, stream, arguments.items, loan.address
                )
                done += 1
            pthread_mutex_unlock(&self._mutex)
            pthread_mutex_unlock(&native.mutex)
        if loan.from_pool:
            native.workspaces.take_back(&loan, stream)
        if not status:
            return 0
        action = self._launches[done - 1].action if done else None
        if isinstance(action, Call) and action.of_driver:
            return failed(status, f"step {done} of the program")
        hint = action.hint if isinstance(action, Call) else ""
        raise failure(status, f"step {done} of the program did not execute{hint}")
