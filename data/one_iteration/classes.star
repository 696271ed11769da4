# version 30001

data_references

loop_
_rlnReferenceImage #1
class1.mrc
class2.mrc

