"""What `gpuledger doctor` checks, hop by hop."""
