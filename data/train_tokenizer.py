"""Remake tokenizer.json: `python data/train_tokenizer.py`, on Python 3.11 for the same file.

The English and the code are Python's own standard library. The Chinese is the 3,755 common characters of
GB 2312, so each is one token, and the lessons' own vocabulary is added below.
"""

import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

VOCAB_SIZE = 12_288
WORDS = r"'(?:s|t|re|ve|m|ll|d)| ?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
COMMON = """
system user assistant tool tools agent prompt token tokens cache prefix rule rules task question answer
reply customer customers ticket tickets order orders refund invoice invoices payment shipping support
team policy never always must please today summary goal constraint decision note notes progress Rule Task
Please Never Always January Monday Tuesday Friday morning evening account price product week month year
project review report
你好 我们 这个 可以 没有 什么 问题 回答 时间 今天 用户 系统 提示 模型 缓存 前缀 工具 文件
任务 规则 请求 上下文 一个 不要 必须 如果 因为 所以 需要 已经 现在 代码 测试 修改 内容 结果
使用 助手 订单 客户"""


def corpus() -> list[str]:
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = [file.read_text(encoding="utf-8") for file in library if not file.name.startswith("_")]
    pairs = [bytes([row, cell]) for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF)]
    characters = [*b"".join(pairs[:3755]).decode("gb2312"), *"，。：；？！、（）“”"]
    repeated = "\n".join([*characters, *COMMON.split()]) + "\n" + COMMON
    return [*code, *list(topics.values()) * 2, *[repeated] * 120]


if __name__ == "__main__":
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            # No token spans a blank line, so labkit can encode a long prompt paragraph by paragraph.
            pre_tokenizers.Split("\n\n", "merged_with_previous"),
            pre_tokenizers.Split(Regex(WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=16,
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    tokenizer.save(str(Path(__file__).with_name("tokenizer.json")), pretty=False)
