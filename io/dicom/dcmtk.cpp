#include "dcmtk.h"
#include "tags.h"

extern "C" {
#include "base/error.h"
}

#include <dcmtk/config/osconfig.h>

#include <dcmtk/dcmdata/dccodec.h>
#include <dcmtk/dcmdata/dcfcache.h>
#include <dcmtk/dcmdata/dcostrmb.h>
#include <dcmtk/dcmdata/dcpixseq.h>
#include <dcmtk/dcmdata/dcpxitem.h>
#include <dcmtk/dcmdata/dcrledrg.h>
#include <dcmtk/dcmdata/dctk.h>
#include <dcmtk/dcmjpeg/djdecode.h>
#include <dcmtk/dcmjpls/djdecode.h>

#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

struct dp_dataset {
    DcmFileFormat file;
    DcmDataset tail;
    DcmFileCache cache;
    DcmElement *pixels = nullptr;
    std::vector<DcmPixelItem *> fragments; // the offset table is the first
    std::vector<size_t> frame_starts;      // among the fragments, then their count
    std::vector<uint8_t> stream;
};

namespace {

DcmTagKey key(dp_tag tag) { return {Uint16(tag >> 16), Uint16(tag)}; }
DcmItem *unwrap(dp_item *item) { return reinterpret_cast<DcmItem *>(item); }
dp_item *wrap(DcmItem *item) { return reinterpret_cast<dp_item *>(item); }

// No exception may reach C. DCMTK throws only when memory runs out.
template <typename Result, typename Work> Result guarded(Result otherwise, Work work) {
    try {
        return work();
    } catch (const std::exception &) {
        return otherwise;
    }
}

template <typename Work> dp_status guarded_status(dp_error *error, Work work) {
    dp_status status = guarded(DP_ERROR_MEMORY, work);
    return status == DP_ERROR_MEMORY ? dp_fail_memory(error) : status;
}

dp_status damaged(const char *detail, dp_error *error) {
    return dp_fail(error, DP_ERROR_DATA, "the file is damaged or truncated (%s); copy it again",
                   detail);
}

dp_status checked(const OFCondition &condition, dp_error *error) {
    return condition.good() ? DP_OK : damaged(condition.text(), error);
}

// Runs at the first DICOM file, so that other formats never load the dictionary.
struct Library {
    Library() {
        OFLog::configure(OFLogger::OFF_LOG_LEVEL);
        dcmEnableUnknownVRConversion.set(OFTrue);
        dcmAcceptUnexpectedImplicitEncoding.set(OFTrue);
        DcmRLEDecoderRegistration::registerCodecs();
        DJDecoderRegistration::registerCodecs(EDC_photometricInterpretation, EUC_never,
                                              EPC_colorByPixel);
        DJLSDecoderRegistration::registerCodecs(EJLSUC_never, EJLSPC_colorByPixel);
    }
};

dp_dataset *create() {
    static const Library library;
    return new dp_dataset;
}

DcmElement *find(dp_item *item, dp_tag tag) {
    DcmElement *element = nullptr;
    if (item)
        unwrap(item)->findAndGetElement(key(tag), element);
    return element;
}

// ---- Loading ----

const char *class_of(DcmFileFormat &file) {
    const char *own = dp_item_text(wrap(file.getDataset()), TAG_SOP_CLASS_UID);
    return *own ? own : dp_item_text(wrap(file.getMetaInfo()), TAG_MEDIA_STORAGE_SOP_CLASS_UID);
}

// A file cut between two elements parses well, so only its class tells it from a non-image.
dp_status explain_no_pixels(DcmFileFormat &file, const OFCondition &parsed, dp_error *error) {
    const char *uid = class_of(file);
    const char *name = dcmFindNameOfUID(uid, nullptr);
    bool whole = parsed.good() && file.getDataset()->card() > 0;
    if (name ? !dcmIsImageStorageSOPClassUID(uid) : *uid && whole)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "it is a DICOM %s object with no pixel data, not an image; name an image",
                       name ? name : "private");
    if (!*uid && file.getMetaInfo()->card() == 0) // other files may start as bare DICOM does
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "not a DICOM image, or only its first bytes; export it again");
    return damaged(parsed.good() ? "it has no pixel data" : parsed.text(), error);
}

dp_status check_syntax(DcmFileFormat &file, dp_pixel_data *pixels, dp_error *error) {
    const char *uid = dp_item_text(wrap(file.getMetaInfo()), TAG_TRANSFER_SYNTAX_UID);
    DcmXfer syntax(file.getDataset()->getOriginalXfer());
    E_TransferSyntax code = syntax.getXfer();
    pixels->lossy = syntax.isLossy();
    pixels->big_endian_words = syntax.isBigEndian();
    if (code == EXS_JPEG2000 || code == EXS_JPEG2000LosslessOnly)
        pixels->encoding = DP_ENCODING_JPEG_2000;
    else if (code == EXS_RLELossless)
        pixels->encoding = DP_ENCODING_RLE;
    else if (DcmCodecList::canChangeCoding(code, EXS_LittleEndianExplicit))
        pixels->encoding = DP_ENCODING_JPEG;
    else if (syntax.isEncapsulated())
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "its codec, %s (%s), is not supported; export it uncompressed",
                       syntax.getXferName(), syntax.getXferID());
    // DCMTK guesses its way through a syntax that it does not know.
    bool standard = strncmp(uid, "1.2.840.10008.1.2.", 18) == 0;
    if (standard && DcmXfer(uid).getXfer() == EXS_Unknown && file.getDataset()->card() > 0)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "its codec, %s (%.*s), is not supported; export it uncompressed",
                       strncmp(uid + 18, "4.20", 4) ? "unknown to DCMTK"
                                                    : "High-Throughput JPEG 2000",
                       int(strspn(uid, "0123456789.")), uid);
    return DP_OK;
}

dp_status find_fragments(dp_dataset &dataset, dp_pixel_data *pixels, dp_error *error) {
    auto *data = dynamic_cast<DcmPixelData *>(dataset.pixels);
    E_TransferSyntax syntax = dataset.file.getDataset()->getOriginalXfer();
    DcmPixelSequence *sequence = nullptr;
    if (!data || data->getEncapsulatedRepresentation(syntax, nullptr, sequence).bad() || !sequence)
        return damaged("its pixel data is not compressed as it says", error);
    for (DcmObject *item = nullptr; (item = sequence->nextInContainer(item));) {
        dataset.fragments.push_back(static_cast<DcmPixelItem *>(item));
        pixels->size += item->getLengthField();
    }
    return DP_OK;
}

dp_status load(dp_dataset &dataset, const char *path, dp_pixel_data *pixels, dp_error *error) {
    if (!dcmDataDict.isDictionaryLoaded())
        return dp_fail(error, DP_ERROR_IO,
                       "DCMTK's dictionary is missing; reinstall DCMTK, or set DCMDICTPATH");
    OFCondition parsed = dataset.file.loadFile(path);
    *pixels = dp_pixel_data{};
    if (dp_status status = check_syntax(dataset.file, pixels, error))
        return status;
    for (dp_tag tag : {TAG_PIXEL_DATA, TAG_FLOAT_PIXEL_DATA, TAG_DOUBLE_FLOAT_PIXEL_DATA})
        if (!dataset.pixels && (dataset.pixels = find(dp_dataset_root(&dataset), tag)))
            pixels->tag = tag;
    if (!dataset.pixels)
        return explain_no_pixels(dataset.file, parsed, error);
    if (parsed.bad())
        return damaged("its pixel data is incomplete", error);
    if (pixels->encoding != DP_ENCODING_NATIVE)
        return find_fragments(dataset, pixels, error);
    pixels->size = dataset.pixels->getLengthField();
    pixels->big_endian_words &= dataset.pixels->getVR() == EVR_OW;
    return pixels->size == DCM_UndefinedLength ? damaged("its pixel data has no length", error)
                                               : DP_OK;
}

// ---- Frames ----

bool starts_image(DcmPixelItem &fragment, DcmFileCache &cache) {
    uint8_t head[8];
    return fragment.getPartialValue(head, 0, sizeof head, &cache).good() &&
           (!memcmp(head, "\xff\xd8\xff", 3) || !memcmp(head, "\xff\x4f\xff\x51", 4) ||
            !memcmp(head + 4, "jP  ", 4));
}

// The offset table is often empty or wrong, so frames are told by their first bytes.
void find_frames(dp_dataset &dataset, size_t frames) {
    size_t count = dataset.fragments.size();
    for (size_t i = 1; i < count; i++)
        if (i == 1 || count == frames + 1 ||
            (frames > 1 && starts_image(*dataset.fragments[i], dataset.cache)))
            dataset.frame_starts.push_back(i);
    dataset.frame_starts.push_back(count);
}

dp_status join_fragments(dp_dataset &dataset, size_t frame, size_t frames, dp_error *error) {
    if (dataset.frame_starts.empty())
        find_frames(dataset, frames);
    if (dataset.frame_starts.size() <= frames)
        return damaged("it holds fewer frames than it says", error);
    dataset.stream.clear();
    for (size_t i = dataset.frame_starts[frame]; i < dataset.frame_starts[frame + 1]; i++) {
        DcmPixelItem &fragment = *dataset.fragments[i];
        size_t used = dataset.stream.size();
        Uint32 size = fragment.getLengthField();
        if (size == 0 || size == DCM_UndefinedLength)
            return damaged("a fragment of its pixel data is empty", error);
        dataset.stream.resize(used + size);
        OFCondition read = fragment.getPartialValue(&dataset.stream[used], 0, size, &dataset.cache);
        if (read.bad())
            return checked(read, error);
    }
    return DP_OK;
}

// ---- Writing ----

template <typename Write>
dp_status drain(DcmObject &object, FILE *file, dp_error *error, Write write) {
    char buffer[16384];
    DcmOutputBufferStream stream(buffer, sizeof buffer);
    OFCondition condition = EC_StreamNotifyClient;
    object.transferInit();
    while (condition == EC_StreamNotifyClient) {
        condition = write(stream);
        void *bytes = nullptr;
        offile_off_t size = 0;
        stream.flushBuffer(bytes, size);
        fwrite(bytes, 1, size, file);
    }
    object.transferEnd();
    return condition.good() ? DP_OK
                            : dp_fail(error, DP_ERROR_DATA, "cannot write the source's header (%s)",
                                      condition.text());
}

dp_status write_head(dp_dataset &dataset, FILE *file, dp_error *error) {
    DcmFileFormat fresh; // the source's preamble and file meta describe the source
    DcmDataset &source = *dataset.file.getDataset();
    while (source.card() > 0) {
        std::unique_ptr<DcmElement> element(source.remove(0UL));
        Uint16 group = element->getGTag();
        DcmDataset &part = group < 0x7fe0 ? *fresh.getDataset() : dataset.tail;
        if (group > 2 && group != 0x7fe0 && part.insert(element.get()).good())
            static_cast<void>(element.release());
    }
    return drain(fresh, file, error, [&](DcmOutputStream &stream) {
        return fresh.write(stream, EXS_LittleEndianExplicit, EET_ExplicitLength, nullptr,
                           EGL_withoutGL);
    });
}

} // namespace

dp_dataset *dp_dataset_create(void) { return guarded<dp_dataset *>(nullptr, create); }
void dp_dataset_free(dp_dataset *dataset) { delete dataset; }
dp_item *dp_dataset_root(dp_dataset *dataset) { return wrap(dataset->file.getDataset()); }

dp_status dp_dataset_load(const char *path, dp_dataset **dataset, dp_pixel_data *pixels,
                          dp_error *error) {
    return guarded_status(error, [&] {
        std::unique_ptr<dp_dataset> loaded(create());
        dp_status status = load(*loaded, path, pixels, error);
        if (status == DP_OK)
            *dataset = loaded.release();
        return status;
    });
}

dp_status dp_dataset_native_bytes(dp_dataset *dataset, int64_t offset, void *bytes, size_t size,
                                  dp_error *error) {
    return guarded_status(error, [&] {
        return checked(dataset->pixels->getPartialValue(bytes, offset, size, &dataset->cache),
                       error);
    });
}

dp_status dp_dataset_stream(dp_dataset *dataset, int frame, int frames, const uint8_t **stream,
                            size_t *size, dp_error *error) {
    dp_status status =
        guarded_status(error, [&] { return join_fragments(*dataset, frame, frames, error); });
    *stream = dataset->stream.data();
    *size = dataset->stream.size();
    return status;
}

dp_status dp_dataset_insert(dp_dataset *dataset, int frame, size_t place, const uint8_t *bytes,
                            size_t size, dp_error *error) {
    return guarded_status(error, [&] {
        DcmPixelItem &first = *dataset->fragments[dataset->frame_starts[frame]];
        if (place > first.getLengthField())
            return damaged("a frame's header is split", error);
        std::vector<uint8_t> longer(dataset->stream.data(),
                                    dataset->stream.data() + first.getLengthField());
        longer.insert(longer.begin() + ptrdiff_t(place), bytes, bytes + size);
        return checked(first.putUint8Array(longer.data(), longer.size()), error);
    });
}

dp_status dp_dataset_decode(dp_dataset *dataset, int frame, void *bytes, size_t size, bool *rgb,
                            dp_error *error) {
    return guarded_status(error, [&] {
        Uint32 start = dataset->frame_starts[frame], next = start;
        OFString model;
        OFCondition decoded = dataset->pixels->getUncompressedFrame(
            dataset->file.getDataset(), frame, next, bytes, size, model, &dataset->cache);
        for (size_t i = start; i < dataset->frame_starts[frame + 1]; i++)
            dataset->fragments[i]->compact(); // or memory would grow with each frame
        *rgb = model == "RGB";
        return checked(decoded, error);
    });
}

dp_status dp_dataset_write_head(dp_dataset *dataset, FILE *file, dp_error *error) {
    return guarded_status(error, [&] { return write_head(*dataset, file, error); });
}

dp_status dp_dataset_write_tail(dp_dataset *dataset, FILE *file, dp_error *error) {
    return guarded_status(error, [&] {
        return drain(dataset->tail, file, error, [&](DcmOutputStream &stream) {
            return dataset->tail.write(stream, EXS_LittleEndianExplicit, EET_ExplicitLength,
                                       nullptr, EGL_withoutGL);
        });
    });
}

const char *dp_item_text(dp_item *item, dp_tag tag) {
    return guarded<const char *>("", [&]() -> const char * {
        DcmElement *element = find(item, tag);
        char *text = nullptr;
        return element && element->getString(text).good() && text ? text : "";
    });
}

bool dp_item_numbers(dp_item *item, dp_tag tag, int first, int count, double *numbers) {
    return guarded(false, [&] {
        DcmElement *element = find(item, tag);
        for (int i = 0; i < count; i++) {
            OFString text;
            if (!element || element->getOFString(text, first + i).bad())
                return false;
            char *end;
            numbers[i] = strtod(text.c_str(), &end);
            if (end == text.c_str() || !std::isfinite(numbers[i]))
                return false;
        }
        return true;
    });
}

const uint16_t *dp_item_words(dp_item *item, dp_tag tag, size_t *count) {
    return guarded<Uint16 *>(nullptr, [&] {
        DcmElement *element = find(item, tag);
        Uint16 *words = nullptr;
        *count = element && element->getUint16Array(words).good() ? element->getLength() / 2 : 0;
        return words;
    });
}

dp_item *dp_item_child(dp_item *item, dp_tag sequence, int index) {
    return guarded<dp_item *>(nullptr, [&] {
        DcmItem *child = nullptr;
        if (item)
            unwrap(item)->findAndGetSequenceItem(key(sequence), child, index);
        return wrap(child);
    });
}

bool dp_item_set(dp_item *item, dp_tag tag, const char *text) {
    return guarded(false,
                   [&] { return item && unwrap(item)->putAndInsertString(key(tag), text).good(); });
}

dp_item *dp_item_set_child(dp_item *item, dp_tag sequence) {
    dp_item_remove(item, sequence);
    return guarded<dp_item *>(nullptr, [&] {
        DcmItem *child = nullptr;
        if (item)
            unwrap(item)->findOrCreateSequenceItem(key(sequence), child);
        return wrap(child);
    });
}

void dp_item_remove(dp_item *item, dp_tag tag) {
    guarded(false, [&] { return item && unwrap(item)->findAndDeleteElement(key(tag)).good(); });
}
